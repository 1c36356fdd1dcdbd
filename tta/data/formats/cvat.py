"""CVAT XML, "for images" or "for video": one file of shapes, tags and tracks for a whole set."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from tta.data.formats.annotations import (
    IGNORE_FLAGS,
    KEYPOINTS,
    ROTATED,
    Annotation,
    LabelledImage,
    names_in,
    refuse_repeats,
    to_samples,
)
from tta.data.formats.base import Export, Format, Ids
from tta.data.formats.objects import number
from tta.data.formats.shapes import (
    Bitmap,
    Shape,
    ShapeError,
    Unusable,
    decode_runs,
    ellipse,
    polygon,
    rectangle,
    require_fit,
    whole_pixel,
)
from tta.data.formats.xml_files import is_true, read_xml
from tta.data.names import ClassIndex, distinct
from tta.data.samples import Sample, Size
from tta.utils.errors import InputError, some
from tta.utils.files import MAX_LABEL_BYTES

AREA_TYPES = ("any", "rectangle", "polygon", "ellipse", "mask")
FRAME = re.compile(r"frame_(\d+)\.\w+")


class CvatXml(Format):
    tasks = ("detection", "segmentation", "classification")

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        path, *others = export.files_of_set("annotations.xml", "*.xml")
        if others:
            raise InputError(
                f"There are several XML files: {some([path, *others])}. Set {export.option} to one."
            )
        root = read_xml(path, MAX_LABEL_BYTES, "annotations", "CVAT for images")
        self.declared = {
            label.findtext("name", ""): label.findtext("type", "any")
            for label in root.iterfind("meta//labels/label")
            if not label.findtext("parent")  # The points of a skeleton.
        }
        self.used: set[str] = set()
        is_video = root.find("image") is None and root.find("track") is not None
        self.images = list(self._frames(path, root) if is_video else self._images(path, root))
        refuse_repeats(self.images, "Remove one.")
        export.count_unlisted(image.name for image in self.images)

    def classes(self) -> Ids:
        """In the project's order, without the labels that serve another task."""
        present = names_in(self.images, self.export)
        types = ("tag",) if self.export.task == "classification" else AREA_TYPES
        declared = [
            name
            for name, kind in self.declared.items()
            if name in present or (kind in types and name not in self.used)
        ]
        return dict(enumerate(distinct([*declared, *sorted(present)])))

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return to_samples(self.images, self.export, classes)

    def _images(self, path: Path, root: Element) -> Iterator[LabelledImage]:
        for element in root.iterfind("image"):
            reference = element.get("name", "")
            subset = element.get("subset")
            folders = [f"images/{subset}", subset] if subset else ["images"]
            where = f"{path}, image {element.get('id', reference)},"
            name, fault = self.export.finder.find(reference, where, folders)
            image = LabelledImage(name, path, f"{path}, image {reference},", fault=fault)
            with image.recording_fault():
                image.set_size(*_numbers(element, ("width", "height"), image, default="0"))
                self._add_shapes(image, [(shape, shape.attrib) for shape in element])
            yield image

    def _frames(self, path: Path, root: Element) -> Iterator[LabelledImage]:
        """Tracks list every frame that they are in, so the other frames have no objects."""
        shapes: defaultdict[str, list[tuple[Element, Mapping[str, str]]]] = defaultdict(list)
        for track in root.iterfind("track"):
            for shape in track:
                if not is_true(shape.get("outside")):
                    shapes[shape.get("frame", "").lstrip("0")].append((shape, track.attrib))
        matches = ((name, FRAME.fullmatch(name.rpartition("/")[2])) for name in self.export.images)
        frames = [(name, match[1].lstrip("0")) for name, match in matches if match]
        numbers = {frame for _, frame in frames}
        is_project = root.find("meta/project") is not None
        if is_project or len(numbers) < len(frames) or not shapes.keys() <= numbers:
            raise InputError(
                f"{path} has tracks, which need the frames of one video, named frame_000000 and so "
                f'on, in {self.export.folder}. Export it as "CVAT for images", with its images.'
            )
        size = root.find("meta//original_size")
        for name, frame in frames:
            image = LabelledImage(name, path, f"{path}, frame {frame or 0},")
            with image.recording_fault():
                if size is not None:
                    sides = (size.findtext(side, "0") for side in ("width", "height"))
                    image.set_size(*(number(side, "original_size", path) for side in sides))
                self._add_shapes(image, shapes[frame])
            yield image

    def _add_shapes(
        self, image: LabelledImage, shapes: Sequence[tuple[Element, Mapping[str, str]]]
    ) -> None:
        """Each comes with the attributes that hold its label and group: its own, or its track's."""
        layers = [number(shape.get("z_order", "0"), "z_order", image.where) for shape, _ in shapes]
        for position in sorted(range(len(shapes)), key=layers.__getitem__):
            element, owner = shapes[position]
            name = owner.get("label", "")
            self.used.add(name)
            if element.tag == "tag":
                image.tags.append(name)
            elif element.tag in ("points", "skeleton"):
                self.export.notes.count(KEYPOINTS, image.name)
            else:
                ignore = any(
                    attribute.get("name", "").lower() in IGNORE_FLAGS and is_true(attribute.text)
                    for attribute in element
                )
                group = None if element.tag == "box" else owner.get("group_id", "").lstrip("0")
                shape = self._shape(element, image)
                image.annotations.append(Annotation(name, shape, False, ignore, group or None))

    def _shape(self, element: Element, image: LabelledImage) -> Shape | Unusable:
        degrees = number(element.get("rotation", "0"), "rotation", image.where)
        if degrees:
            self.export.notes.count(ROTATED, image.name)
        if element.tag == "box":
            return rectangle(_numbers(element, ("xtl", "ytl", "xbr", "ybr"), image), degrees)
        if element.tag == "ellipse":
            x, y, radius_x, radius_y = _numbers(element, ("cx", "cy", "rx", "ry"), image)
            return ellipse((x, y), (radius_x, radius_y), degrees)
        if element.tag == "polygon":
            texts = element.get("points", "").replace(";", ",").split(",")
            return polygon([number(text, "a polygon", image.where) for text in texts])
        if element.tag == "mask":
            extent = _numbers(element, ("left", "top", "width", "height"), image)
            left, top, width, height = map(whole_pixel, extent)
            return Bitmap(partial(_decode, element.get("rle", ""), (width, height)), left, top)
        return Unusable(element.tag)


def _numbers(
    element: Element, names: Sequence[str], image: LabelledImage, default: str = ""
) -> list[float]:
    return [number(element.get(name, default), name, image.where) for name in names]


def _decode(text: str, extent: Size, size: Size) -> np.ndarray:
    """Runs go along the rows of the mask's own box."""
    require_fit(extent, size)
    try:
        runs = [int(run) for run in text.split(",")]
    except ValueError as error:
        raise ShapeError("a mask whose run lengths are not whole numbers") from error
    return decode_runs(runs, extent[0] * extent[1]).reshape(extent[::-1])
