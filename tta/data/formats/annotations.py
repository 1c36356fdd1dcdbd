"""What the readers of tags and shapes produce, and how it becomes each task's label."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor

from tta.data.formats.base import Export
from tta.data.formats.notes import Notes
from tta.data.formats.objects import Object, check_box, checked_boxes
from tta.data.formats.shapes import (
    Bitmap,
    Box,
    Polygon,
    Rectangle,
    Shape,
    ShapeError,
    Unusable,
    box_of,
    paint,
    whole_pixel,
)
from tta.data.images import check_frame
from tta.data.names import ClassIndex, is_background
from tta.data.samples import IGNORE, Boxes, Category, Fault, Sample, Size
from tta.utils.errors import InputError, some

VOID = "__ignore__"  # LabelMe's name for a region of any class, or for an image to leave out.
IGNORE_FLAGS = ("difficult", "ignore", "iscrowd", "is_crowd")  # As attributes of a shape.
KEYPOINTS = "Keypoints, which are ignored"
ROTATED = "Rotated shapes, whose rotation is applied"
UNLABELLED = "Images without a label, which are left out"


class Annotation(Struct, gc=False):
    name: str
    shape: Shape | Unusable
    crowd: bool = False  # Detections there do not count, but its pixels are of its class.
    ignore: bool = False  # Its pixels do not count either.
    group: Hashable = None  # Shapes of one class and group are parts of one object.


@dataclass(slots=True)
class LabelledImage:
    name: str  # Within the export's folder, unless there is no such image.
    path: Path | None  # The label file.
    where: str  # Its place in that file, for messages.
    tags: list[str] = field(default_factory=list)  # Classes of the whole image.
    annotations: list[Annotation] = field(default_factory=list)
    layered: bool = True  # Whether they run from back to front. If not, small ones are in front.
    size: Size | None = None  # What the file says that it is.
    relative: bool = False  # Whether coordinates are fractions of the image's size.
    id: int | str | None = None
    fault: Fault | None = None

    def set_size(self, width: float | None, height: float | None) -> None:
        if width and height:  # Some tools write zeros.
            self.size = whole_pixel(width), whole_pixel(height)

    @contextmanager
    def located(self) -> Iterator[None]:
        try:
            yield
        except ShapeError as error:
            raise InputError(f"{self.where} has {error}. Correct it.") from error

    @contextmanager
    def recording_fault(self) -> Iterator[None]:
        """Keep what is wrong with this image, so that the others are still read."""
        try:
            with self.located():
                yield
        except InputError as error:
            self.fault = self.fault or Fault(str(error))


def names_in(images: Sequence[LabelledImage], export: Export) -> set[str]:
    """The classes that the labels use for the export's task."""
    if export.task == "classification":
        names = {tag for image in images for tag in image.tags}
    else:
        names = {annotation.name for image in images for annotation in image.annotations}
    if names := names - {VOID, ""}:
        return names
    for image in images:
        if image.fault:
            raise InputError(image.fault.message)
    return names


def refuse_repeats(images: Iterable[LabelledImage], remedy: str) -> None:
    first: dict[str, LabelledImage] = {}
    for image in images:
        if first.setdefault(image.name, image) is not image and not image.fault:
            earlier = first[image.name].where.rstrip(",")
            image.fault = Fault(
                f"{image.where} lists {image.name} a second time, after {earlier}. {remedy}"
            )


def to_samples(
    images: Sequence[LabelledImage], export: Export, classes: ClassIndex
) -> list[Sample]:
    if export.task == "classification":
        return category_samples(images, export.folder, classes, export.notes)
    shapes = (annotation.shape for image in images for annotation in image.annotations)
    if export.task == "segmentation" and {type(shape) for shape in shapes} == {Rectangle}:
        raise InputError(
            f"The labels of {export.folder} are all boxes, which outline nothing to segment. "
            "Set dataset.task=detection."
        )
    read = read_boxes if export.task == "detection" else draw_mask
    samples = []
    for image in images:
        if image.tags:
            export.notes.count("Tags of whole images, which are ignored", image.name)
        if not image.fault:
            with image.recording_fault():
                image.annotations = [
                    a for a in image.annotations if _use(a, image, export, classes)
                ]
        label = image.fault or partial(read, image, classes)
        samples.append(Sample(export.folder, image.name, label, image.path, id=image.id))
    return samples


def category_samples(
    images: Iterable[LabelledImage],
    folder: Path,
    classes: ClassIndex,
    notes: Notes,
    domain: str = "target",
) -> list[Sample]:
    samples = []
    for image in images:
        if image.annotations:
            notes.count("Shapes, which classification ignores", image.name, len(image.annotations))
        label: Category | Fault | None = image.fault
        try:
            label = label or _category(image, classes, notes)
        except InputError as error:
            label = Fault(str(error))
        if label:
            samples.append(Sample(folder, image.name, label, image.path, domain))
    return samples


def _category(image: LabelledImage, classes: ClassIndex, notes: Notes) -> Category | None:
    if not image.tags or VOID in image.tags:
        notes.count(UNLABELLED, image.name)
        return None
    indices = {classes.require(tag, image.where) for tag in image.tags} - {-1}
    if len(indices) > 1:
        raise InputError(
            f"{image.where} gives {image.name} several classes: {some(image.tags)}. Multi-label "
            "data cannot be scored. Keep one class, or leave the others out with dataset.drop."
        )
    if not indices:
        notes.count("Images that dataset.drop leaves out", image.name)
        return None
    return Category(indices.pop())


def _use(annotation: Annotation, image: LabelledImage, export: Export, classes: ClassIndex) -> bool:
    """Whether it is part of the label. What is done to it is counted."""
    shape, count = annotation.shape, export.notes.count
    is_detection = export.task == "detection"
    if annotation.name != VOID and classes.require(annotation.name, image.where) < 0:
        count("Shapes that dataset.drop leaves out", image.name)
        if is_detection or isinstance(shape, Unusable):
            return False
    if isinstance(shape, Unusable):
        raise InputError(
            f"{image.where} has a {shape.kind} of the class {annotation.name!r}, which outlines no "
            "area. Draw it as a polygon, or leave the class out with dataset.drop."
        )
    if not isinstance(shape, Bitmap):
        left, top, right, bottom = shape.box()
        if left == right and top == bottom:
            raise InputError(f"{image.where} has a box without a size. Correct or remove it.")
        if left == right or top == bottom:
            count("Shapes without width or without height, which are left out", image.name)
            return False
        if _crosses_border(left, top, right, bottom, (1, 1) if image.relative else image.size):
            count("Shapes that are clipped at the image's border", image.name)
    if is_detection and not isinstance(shape, Rectangle):
        count("Outlines and masks that give their bounding box", image.name)
    if not is_detection and isinstance(shape, Rectangle):
        count("Boxes that are filled as regions", image.name)
    if is_detection and annotation.group is not None:
        count("Shapes in groups, where those of one class are one object", image.name)
    return True


def _crosses_border(
    left: float, top: float, right: float, bottom: float, size: Size | None
) -> bool:
    """By more than rounding does."""
    if size is None:
        return False
    width, height = size
    return max(-left / width, -top / height, right / width - 1, bottom / height - 1) > 0.005


def _in_pixels(image: LabelledImage, size: Size) -> Iterator[tuple[Annotation, Shape]]:
    if image.size:
        check_frame(image.where, image.size, size)
    for annotation in image.annotations:
        shape = annotation.shape
        if image.relative and isinstance(shape, Rectangle | Polygon):
            yield annotation, shape.scaled(size)
        elif not isinstance(shape, Unusable):
            yield annotation, shape


def read_boxes(image: LabelledImage, classes: ClassIndex, size: Size) -> Boxes:
    parts: dict[Hashable, list[tuple[Annotation, Box]]] = {}
    with image.located():
        for position, (annotation, shape) in enumerate(_in_pixels(image, size)):
            if box := box_of(shape, size):
                is_part = annotation.group is not None
                key = (annotation.name, annotation.group) if is_part else position
                parts.setdefault(key, []).append((annotation, box))
    objects: list[Object] = []
    for (first, box), *others in parts.values():
        for _, other in others:
            box = (
                min(box[0], other[0]),
                min(box[1], other[1]),
                max(box[2], other[2]),
                max(box[3], other[3]),
            )
        if first.name == VOID:
            objects += [(box, index, True) for index in range(len(classes.names))]
        else:
            label = classes.require(first.name, image.where)
            objects.append((box, label, first.crowd or first.ignore))
    return checked_boxes(objects, size, image.where)


def draw_mask(image: LabelledImage, classes: ClassIndex, size: Size) -> Tensor:
    """Dropped classes are ignored, as is a dropped background."""
    mask = np.full(size[::-1], _background(classes), np.uint8)
    with image.located():
        shapes = list(_in_pixels(image, size))
        for _, shape in shapes:
            if not isinstance(shape, Bitmap):
                check_box(shape.box(), size, image.where)
        if not image.layered:  # Patches are not kept: each may be as large as the image.
            shapes.sort(key=lambda pair: -np.count_nonzero(pair[1].patch(size)[2]))
        for annotation, shape in shapes:
            index = classes.get(annotation.name)
            paint(mask, shape.patch(size), IGNORE if index < 0 or annotation.ignore else index)
    return torch.from_numpy(mask)


def _background(classes: ClassIndex) -> int:
    return next((i for i, name in enumerate(classes.names) if is_background(name)), IGNORE)
