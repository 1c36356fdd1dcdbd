"""Label Studio's JSON export: a list of tasks, with coordinates in percent of the image."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field

from tta.data.formats.annotations import (
    KEYPOINTS,
    ROTATED,
    Annotation,
    LabelledImage,
    names_in,
    refuse_repeats,
    to_samples,
)
from tta.data.formats.base import Export, Format, Ids, in_name_order
from tta.data.formats.shapes import Bitmap, Rectangle, Shape, ShapeError, Unusable, ellipse, polygon
from tta.data.names import ClassIndex
from tta.data.samples import Sample, Size
from tta.data.walk import IMAGE_SUFFIXES
from tta.utils.errors import InputError, some
from tta.utils.files import read_json


class _Value(Struct, gc=False):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = field(default=None, name="radiusX")
    radius_y: float | None = field(default=None, name="radiusY")
    rotation: float | None = None
    points: list[tuple[float, float]] | None = None
    rle: list[Annotated[int, Meta(ge=0, le=255)]] | None = None
    labels: Sequence[str] = ()
    rectanglelabels: Sequence[str] = ()
    polygonlabels: Sequence[str] = ()
    ellipselabels: Sequence[str] = ()
    brushlabels: Sequence[str] = ()
    bitmasklabels: Sequence[str] = ()
    vectorlabels: Sequence[str] = ()
    choices: Sequence[str | list[str]] = ()
    taxonomy: Sequence[list[str]] = ()

    def region_labels(self) -> list[str]:
        drawn = [*self.rectanglelabels, *self.polygonlabels, *self.ellipselabels]
        return [*self.labels, *drawn, *self.brushlabels, *self.bitmasklabels, *self.vectorlabels]

    def chosen(self) -> list[str]:
        """A nested choice is known by its last level."""
        paths = [path for path in (*self.choices, *self.taxonomy) if path]
        return [path if isinstance(path, str) else path[-1] for path in paths]


class _Result(Struct, gc=False):
    type: str
    id: str | int | None = None
    value: _Value | None = None
    original_width: float | None = None
    original_height: float | None = None
    image_rotation: float | None = None
    item_index: int | None = None


class _User(Struct):
    id: int | None = None


class _Annotation(Struct, gc=False):
    result: list[_Result] | None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    completed_by: int | str | _User | None = None
    created_at: str | None = None
    updated_at: str | None = None

    @property
    def annotator(self) -> str:
        user = self.completed_by
        return str(user.id if isinstance(user, _User) else user)


class _Task(Struct, gc=False):
    id: int | str | None = None
    data: dict[str, Any] | None = None
    annotations: Sequence[_Annotation] = ()
    predictions: Sequence[object] = ()


class LabelStudio(Format):
    tasks = ("detection", "segmentation", "classification")
    ordered = False

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        path, *others = export.files_of_set("*.json")
        if others:
            raise InputError(
                f"Set {export.option} to one of these JSON files: {some([path, *others])}."
            )
        self.images: list[LabelledImage] = []
        listed = [self._add_task(path, task) for task in read_json(path, list[_Task])]
        if not self.images:
            by = f" by dataset.annotator={export.annotator}" if export.annotator else ""
            raise InputError(f"{path} has no submitted annotation{by}. Predictions are no labels.")
        refuse_repeats(self.images, "Remove one of the tasks.")
        export.count_unlisted(listed)

    def classes(self) -> Ids:
        return in_name_order(names_in(self.images, self.export))

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return to_samples(self.images, self.export, classes)

    def _add_task(self, path: Path, task: _Task) -> str:
        """Returns the name of its image."""
        where, count = f"{path}, task {task.id},", self.export.notes.count
        if task.data is None:
            raise InputError(f"{where} has no `data`. Export the project as JSON, not as JSON-MIN.")
        name, fault = self.export.finder.find(_image_of(task.data, where), where)
        if task.predictions:
            count("Predictions, which are no labels and are ignored", name, len(task.predictions))
        submitted = [item for item in task.annotations if not item.was_cancelled]
        if self.export.annotator:
            submitted = [item for item in submitted if item.annotator == self.export.annotator]
        if not submitted:
            count("Tasks that were skipped or not annotated, which are left out", name)
            return name
        image = LabelledImage(name, path, where, relative=True, fault=fault)
        self.images.append(image)
        with image.recording_fault():
            self._add_results(image, self._choose(submitted, image).result or [])
        return name

    def _choose(self, submitted: list[_Annotation], image: LabelledImage) -> _Annotation:
        """The ground truth, or else the latest, unless people disagree."""
        if len(submitted) == 1:
            return submitted[0]
        self.export.notes.count(
            "Tasks with several annotations, of which the ground truth or the latest counts",
            image.name,
        )
        candidates = [item for item in submitted if item.ground_truth] or submitted
        candidates.sort(key=lambda item: item.updated_at or item.created_at or "")
        latest = {item.annotator: item for item in candidates}
        answers = [[result.value for result in item.result or []] for item in latest.values()]
        if any(answer != answers[0] for answer in answers):
            raise InputError(
                f"{image.where} has different annotations by the users {some(latest)}. Mark one as "
                "the ground truth, or choose a user with dataset.annotator."
            )
        return candidates[-1]

    def _add_results(self, image: LabelledImage, results: Sequence[_Result]) -> None:
        """Results with one id describe one region: its shape, its label, and answers about it."""
        regions: dict[object, list[_Result]] = {}
        for position, result in enumerate(results):
            regions.setdefault(result.id or ("alone", position), []).append(result)
        for parts in regions.values():
            values = [part.value for part in parts if part.value]
            if not values:
                continue  # A relation between regions.
            kind = next((part.type for part in parts if _is_region(part)), None)
            chosen = [name for value in values for name in value.chosen()]
            if kind is None:
                image.tags += chosen
            elif kind.startswith("keypoint"):
                self.export.notes.count(KEYPOINTS, image.name)
            elif self.export.task == "classification":
                image.annotations.append(Annotation("", Unusable(kind)))
            else:
                names = [name for value in values for name in value.region_labels()] or chosen
                if len(set(names)) != 1:
                    raise ShapeError(f"a region with {len(set(names))} labels in place of one")
                image.annotations.append(Annotation(names[0], self._shape(kind, parts[0], image)))

    def _shape(self, kind: str, result: _Result, image: LabelledImage) -> Shape | Unusable:
        """In fractions of the image. Rotation is in pixels, so it needs the image's proportions."""
        value = result.value or _Value()
        if result.item_index:
            raise ShapeError("a region in a later image of a multi-image task")
        if result.image_rotation:
            self.export.notes.count("Regions that were drawn on a turned view", image.name)
        image.set_size(result.original_width, result.original_height)
        if value.rle is not None:
            return Bitmap(partial(decode_brush, bytes(value.rle)))
        if value.points is not None:
            return polygon(value.points).scaled((0.01, 0.01))
        if value.x is None or value.y is None:
            return Unusable(kind)
        x, y = value.x / 100, value.y / 100
        shape: Shape
        if value.radius_x is not None and value.radius_y is not None:
            shape = ellipse((x, y), (value.radius_x / 100, value.radius_y / 100))
        elif value.width is not None and value.height is not None:
            shape = Rectangle(x, y, x + value.width / 100, y + value.height / 100)
        else:
            return Unusable(kind)
        if not value.rotation:
            return shape
        if not image.size:
            raise ShapeError("a rotated region without original_width and original_height")
        self.export.notes.count(ROTATED, image.name)
        width, height = image.size
        outline = shape.corners() if isinstance(shape, Rectangle) else shape
        # The pivot is (x, y): a rectangle's first corner, and an ellipse's centre.
        rotated = outline.scaled(image.size).rotated(value.rotation, (x * width, y * height))
        return rotated.scaled((1 / width, 1 / height))


def _is_region(result: _Result) -> bool:
    value = result.value or _Value()
    has_geometry = (value.x, value.points, value.rle) != (None, None, None)
    return has_geometry or result.type.endswith("labels") or result.type in ("bitmask", "vector")


def _image_of(data: dict[str, Any], where: str) -> str:
    """The project chooses the field's name."""
    if isinstance(data.get("image"), str):
        return data["image"]
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    images = {
        k: text for k, text in texts.items() if any(s in text.lower() for s in IMAGE_SUFFIXES)
    }
    if len(found := list((images or texts).values())) != 1:
        raise InputError(
            f"{where} does not have exactly one image among its data ({some(data)}). "
            "Call the image's field `image`."
        )
    return found[0]


def decode_brush(packed: bytes, size: Size) -> np.ndarray:
    """A brush is the alpha of an RGBA picture, in the bit stream of the rle-pack library.

    The header gives the number of values, their width, and four widths for run lengths. Each run
    has a flag, a choice among those widths, its length, and then one value or that many.
    """
    bits, position = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def read(width: int) -> int:
        nonlocal position
        position += width
        if position > len(bits):
            raise ShapeError("a brush mask that ends too early")
        return int(bits[position - width : position], 2)

    total, value_width = read(32), read(5) + 1
    length_widths = [read(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1] or value_width > 8:
        raise ShapeError(f"a brush mask that does not fit the {size[0]}x{size[1]} image")
    values = bytearray()
    while len(values) < total:
        is_repeated = read(1)
        length = read(length_widths[read(2)]) + 1
        if is_repeated:
            values += bytes([read(value_width)]) * length
        else:
            values += bytes(read(value_width) for _ in range(length))
    alpha = np.frombuffer(values, np.uint8)[3:total:4].reshape(size[::-1])
    return alpha > alpha.max() // 2  # A stroke's edge fades out.
