"""COCO JSON: a file of boxes, polygons and run-length masks for a whole set, or for each split."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct
from pycocotools import mask as coco_mask

from tta.data.formats.annotations import (
    IGNORE_FLAGS,
    KEYPOINTS,
    ROTATED,
    Annotation,
    LabelledImage,
    refuse_repeats,
    to_samples,
)
from tta.data.formats.base import Export, Format, Ids
from tta.data.formats.shapes import Bitmap, Shape, ShapeError, decode_runs, polygon, rectangle
from tta.data.formats.split_folders import split_named
from tta.data.names import ClassIndex, distinct, normalised_name
from tta.data.samples import Fault, Sample, Size
from tta.utils.errors import InputError, some
from tta.utils.files import read_json

Id = int | str
ABSENT = Raw(b"null")
COMPRESSED_RUNS = re.compile(r"(?:[P-o]{0,5}[0-O])+")  # pycocotools trusts its input.


class _Image(Struct, gc=False):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    segmentation: Raw = ABSENT  # Outlines are most of a file, and detection seldom needs them.
    keypoints: Raw = ABSENT
    iscrowd: int | bool | None = 0
    ignore: int | bool | None = 0
    score: float | None = None
    attributes: dict[str, Any] | list[Any] | None = None


class _Runs(Struct):
    size: tuple[int, int]  # Height and width.
    counts: list[int] | str


class _Category(Struct):
    id: Id
    name: str
    supercategory: str | None = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_OUTLINES = msgspec.json.Decoder(list[list[float] | float] | _Runs | None, strict=False)


class CocoJson(Format):
    tasks = ("detection", "segmentation")

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        self.categories: dict[Id, str] = {}
        self.images: list[LabelledImage] = []
        for path in _find_files(export):
            content = read_json(path, _File)
            _require_distinct(path, content)
            self._add_categories(_categories(path, content, export))
            self.images += _read_images(path, content, export)
        refuse_repeats(self.images, f"Remove one, or set {export.option} to one file.")
        export.count_unlisted(image.name for image in self.images)
        if _repeated(str(image.id) for image in self.images if not image.fault):
            export.notes.say("The files' image ids overlap, so predictions use the images' names.")
            for image in self.images:
                image.id = image.name

    def _add_categories(self, categories: dict[Id, str]) -> None:
        """A class whose id another file has given away is known by its name."""
        known = ClassIndex(self.categories.values())
        for key, name in categories.items():
            if name not in known:
                self.categories[name if key in self.categories else key] = name

    def classes(self) -> Ids:
        return self.categories

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return to_samples(self.images, self.export, classes)

    def category_ids(self, ids: Ids) -> Ids:
        return self.categories

    def names_in(self, ids: Container[Id | None]) -> list[str]:
        """The classes that some images have objects of."""
        wanted = (image for image in self.images if image.id in ids)
        return distinct({annotation.name for image in wanted for annotation in image.annotations})


def _find_files(export: Export) -> list[Path]:
    """One file, or one for each of CVAT's subsets or Roboflow's splits."""
    files = export.files_of_set("*.json", "annotations/*.json", "*/_annotations.coco.json")
    if instances := [path for path in files if path.name.startswith("instances_")]:
        return instances
    if len(files) == 1 or all(split_named(_subset(path)) for path in files):
        return files
    raise InputError(f"There are several JSON files: {some(files)}. Set {export.option} to one.")


def _subset(path: Path) -> str:
    """The folder that a file's images are likely to be in."""
    if path.name == "_annotations.coco.json":
        return path.parent.name
    return path.stem.removeprefix("instances_").removeprefix("person_keypoints_")


def _repeated(values: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]


def _require_distinct(path: Path, content: _File) -> None:
    """Ids are compared as text, because exports mix 1 and "1"."""
    for kind, items in (("image", content.images), ("category", content.categories)):
        if repeated := _repeated(str(item.id) for item in items):
            raise InputError(f"{path} uses the {kind} id {some(repeated)} more than once.")


def _categories(path: Path, content: _File, export: Export) -> dict[Id, str]:
    """In the order of their ids. Roboflow and LabelMe begin with one that has no objects."""
    used = {str(annotation.category_id) for annotation in content.annotations}
    parents = {category.supercategory for category in content.categories if category.id != 0}
    classes = []
    for category in sorted(content.categories, key=lambda c: str(c.id).zfill(20)):
        is_heading = category.name in parents
        is_ground = category.name == "_background_" and export.task == "detection"
        if category.id == 0 and "0" not in used and (is_heading or is_ground):
            export.notes.say(f"The category {category.name!r} is a placeholder, and no class.")
        else:
            classes.append(category)
    if repeated := _repeated(normalised_name(category.name) for category in classes):
        raise InputError(f"{path} has several categories called {some(repeated)}.")
    return {category.id: category.name for category in classes}


def _read_images(path: Path, content: _File, export: Export) -> list[LabelledImage]:
    names = {str(category.id): category.name for category in content.categories}
    by_image = defaultdict(list)
    for annotation in content.annotations:
        by_image[str(annotation.image_id)].append(annotation)
    subset = _subset(path)
    images = []
    for entry in content.images:
        where = f"{path}, image {entry.id},"
        name, fault = export.finder.find(entry.file_name, where, [subset, f"images/{subset}"])
        where = f"{path}, image {entry.file_name},"
        image = LabelledImage(name, path, where, layered=False, id=entry.id, fault=fault)
        annotations = by_image.pop(str(entry.id), [])
        with image.recording_fault():
            image.set_size(entry.width, entry.height)
            for item in annotations:
                if (class_name := names.get(str(item.category_id))) is None:
                    raise InputError(f"{where} has the unlisted category id {item.category_id}.")
                _add_object(image, item, class_name, export)
        images.append(image)
    for key in by_image:
        fault = Fault(f"{path} has annotations for the image id {key}, but no such image.")
        images.append(LabelledImage(key, path, str(path), fault=fault))
    return images


def _add_object(image: LabelledImage, item: _Annotation, name: str, export: Export) -> None:
    count = export.notes.count
    attributes = item.attributes if isinstance(item.attributes, dict) else {}
    is_cvat = "occluded" in attributes
    crowd = bool(item.iscrowd)
    if crowd and is_cvat and bytes(item.segmentation).startswith(b"{"):
        count("Masks that CVAT marks with iscrowd, which count as objects", image.name)
        crowd = False
    ignore = bool(item.ignore)
    if attributes:
        ignore = ignore or any(attributes.get(flag) in (True, "true") for flag in IGNORE_FLAGS)
    if item.keypoints is not ABSENT and bytes(item.keypoints) not in (b"[]", b"null"):
        count(KEYPOINTS, image.name)
    if item.score is not None:
        count("Objects with a confidence score, which is ignored", image.name)

    box = item.bbox or (0, 0, 0, 0)
    if len(box) != 4:
        raise ShapeError(f"a bbox of {len(box)} numbers, in place of x, y, width and height")
    x, y, width, height = box
    shapes: list[Shape] = []
    if export.task == "segmentation" or not (width and height):
        shapes = _outlines(item.segmentation)
    if not shapes:
        degrees = attributes.get("rotation", 0) if is_cvat else 0
        if not isinstance(degrees, int | float):
            raise ShapeError(f"the rotation {degrees!r}")
        if degrees:
            count(ROTATED, image.name)
        shapes = [rectangle((x, y, x + width, y + height), degrees)]
    group = len(image.annotations) if len(shapes) > 1 else None
    for shape in shapes:
        image.annotations.append(Annotation(name, shape, crowd, ignore, group))


def _outlines(segmentation: Raw) -> list[Shape]:
    try:
        value = _OUTLINES.decode(segmentation)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ShapeError(f"a segmentation that is neither polygons nor RLE ({error})") from error
    if isinstance(value, _Runs):
        return [Bitmap(partial(_decode, value))]
    if not value:
        return []
    if all(isinstance(part, float) for part in value):  # One polygon, without its brackets.
        return [polygon(value)]
    return [polygon(part) for part in value if part]


def _decode(runs: _Runs, size: Size) -> np.ndarray:
    """Runs go down the columns."""
    height, width = runs.size
    if (width, height) != size:
        raise ShapeError(f"a {width}x{height} mask for a {size[0]}x{size[1]} image")
    if not isinstance(runs.counts, str):
        return decode_runs(runs.counts, width * height).reshape(width, height).T
    damaged = ShapeError("a mask whose compressed run lengths are damaged")
    if not COMPRESSED_RUNS.fullmatch(runs.counts):
        raise damaged
    encoded = {"size": [height, width], "counts": runs.counts}
    try:
        pixels = coco_mask.decode(encoded).astype(bool)
    except ValueError as error:
        raise damaged from error
    if np.count_nonzero(pixels) != coco_mask.area(encoded):
        raise damaged
    return pixels
