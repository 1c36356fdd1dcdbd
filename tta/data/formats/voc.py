"""Pascal VOC: an XML file of boxes for each image."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from tta.data.formats.annotations import (
    IGNORE_FLAGS,
    ROTATED,
    Annotation,
    LabelledImage,
    names_in,
    read_boxes,
    to_samples,
)
from tta.data.formats.base import Export, Format, Ids, in_name_order
from tta.data.formats.notes import Notes
from tta.data.formats.objects import number
from tta.data.formats.pairing import pair_by_name
from tta.data.formats.shapes import rectangle
from tta.data.formats.xml_files import is_true, read_xml
from tta.data.names import ClassIndex
from tta.data.samples import Boxes, Sample, Size
from tta.utils.errors import InputError
from tta.utils.files import MAX_IMAGE_LABEL_BYTES
from tta.utils.progress import progress

SIDES = ("xmin", "ymin", "xmax", "ymax")
# What each tool's files add to the four sides. VOC's own are the first and last pixel, from 1.
OFFSETS = {
    "Pascal VOC": (1, 1, 0, 0),
    "Roboflow": (1, 1, 1, 1),
    "CVAT": (0, 0, 0, 0),
    "Label Studio": (0, 0, 0, 0),
    "LabelMe": (0, 0, 0, 0),
}


class Voc(Format):
    tasks = ("detection",)
    ordered = False

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        sibling = export.folder.absolute().parent / "Annotations"
        labels, files = export.files_by_image(".xml", export.folder, sibling)
        self.images = []
        for pair in progress(pair_by_name(export.finder, labels, files), "Labels", unit="file"):
            image = LabelledImage(pair.image, pair.path, str(pair.path), fault=pair.fault)
            if pair.path:
                with image.recording_fault():
                    _parse(pair.path, image, export.notes)
            self.images.append(image)

    def classes(self) -> Ids:
        return in_name_order(names_in(self.images, self.export))

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return to_samples(self.images, self.export, classes)

    def category_ids(self, ids: Ids) -> Ids:
        return {key + 1: name for key, name in ids.items()} if 0 in ids else ids


def read_voc(path: Path, size: Size, classes: ClassIndex) -> Boxes:
    """One file. Objects marked difficult are not scored."""
    image = LabelledImage(path.name, path, str(path))
    with image.located():
        _parse(path, image, Notes())
    return read_boxes(image, classes, size)


def _tool(root: Element) -> str:
    """Each is known by the placeholders that it writes."""
    if root.find("database") is not None and root.find("image") is not None:
        return "LabelMe"
    if (owner := root.find("owner")) is not None and owner.findtext("name") == "Label Studio":
        return "Label Studio"
    if (source := root.find("source")) is not None:
        if source.findtext("database", "").startswith("roboflow."):
            return "Roboflow"
        if source.findtext("annotation") == source.findtext("image") == "Unknown":
            return "CVAT"
    return "Pascal VOC"


def _parse(path: Path, image: LabelledImage, notes: Notes) -> None:
    root = read_xml(path, MAX_IMAGE_LABEL_BYTES, "annotation", "Pascal VOC")

    def values(element: Element, tags: tuple[str, ...]) -> list[float]:
        return [number(element.findtext(tag, ""), f"{element.tag}/{tag}", path) for tag in tags]

    size = root.find("size")
    if size is not None and size.findtext("width") and size.findtext("height"):
        image.set_size(*values(size, ("width", "height")))
    tool = _tool(root)
    if tool != "Pascal VOC":
        notes.count(f"Files whose corners are counted as {tool} counts them", image.name)
    for item in root.findall("object"):
        attributes = {
            attribute.findtext("name", "").lower(): attribute.findtext("value", "")
            for attribute in item.iter("attribute")
        }
        if (upright := item.find("bndbox")) is not None:
            sides = zip(values(upright, SIDES), OFFSETS[tool], strict=True)
            box = [side - offset for side, offset in sides]
            degrees = (
                number(attributes.get("rotation", "0"), "rotation", path) if tool == "CVAT" else 0
            )
        elif (rotated := item.find("robndbox")) is not None:  # roLabelImg
            x, y, width, height, angle = values(rotated, ("cx", "cy", "w", "h", "angle"))
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            degrees = math.degrees(angle)
        else:
            raise InputError(f"{path} has an object without a <bndbox>. Export it as Pascal VOC.")
        if degrees:
            notes.count(ROTATED, image.name)
        flags = [item.findtext("difficult"), *map(attributes.get, IGNORE_FLAGS)]
        name = item.findtext("name", "").strip()
        image.annotations.append(
            Annotation(name, rectangle(box, degrees), any(map(is_true, flags)))
        )
