"""LabelMe: a JSON file of shapes and flags for each image."""

import io
import math
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct
from PIL import Image

from tta.data.formats.annotations import (
    IGNORE_FLAGS,
    KEYPOINTS,
    UNLABELLED,
    Annotation,
    LabelledImage,
    names_in,
    to_samples,
)
from tta.data.formats.base import Export, Format, Ids, in_name_order
from tta.data.formats.pairing import Pair, pair_by_name
from tta.data.formats.shapes import (
    Bitmap,
    Rectangle,
    Shape,
    ShapeError,
    Unusable,
    ellipse,
    polygon,
    require_fit,
    whole_pixel,
)
from tta.data.names import ClassIndex
from tta.data.samples import Sample, Size
from tta.utils.errors import InputError
from tta.utils.files import read_json
from tta.utils.progress import progress


class _Shape(Struct, gc=False):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    flags: dict[str, bool | None] | None = None
    mask: bytes | None = None  # A PNG, in base64.
    difficult: bool | None = False  # X-AnyLabeling


class _File(Struct, rename="camel"):
    shapes: list[_Shape]
    flags: dict[str, bool] | None = None
    image_width: float | None = None
    image_height: float | None = None


class _Probe(Struct):
    shapes: list[object] | None = None


class LabelMe(Format):
    tasks = ("detection", "segmentation", "classification")
    ordered = False

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        labels, files = export.files_by_image(".json", export.folder)
        self.images = []
        for pair in progress(pair_by_name(export.finder, labels, files), "Labels", unit="file"):
            if not pair.path:  # LabelMe saves nothing for an image that nobody has opened.
                export.notes.count(UNLABELLED, pair.image)
            elif not _is_other(pair):
                image = LabelledImage(pair.image, pair.path, str(pair.path), fault=pair.fault)
                with image.recording_fault():
                    self._parse(pair.path, image)
                self.images.append(image)
        if not self.images:
            raise export.no_labels("LabelMe .json", labels)

    def classes(self) -> Ids:
        return in_name_order(names_in(self.images, self.export))

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return to_samples(self.images, self.export, classes)

    def _parse(self, path: Path, image: LabelledImage) -> None:
        content = read_json(path, _File)
        image.set_size(content.image_width, content.image_height)
        image.tags = [name for name, is_set in (content.flags or {}).items() if is_set]
        for item in content.shapes:
            if item.shape_type in ("point", "points"):
                self.export.notes.count(KEYPOINTS, image.name)
                continue
            shape = _shape(item)
            ignore = bool(item.difficult) or any(map((item.flags or {}).get, IGNORE_FLAGS))
            group = None if isinstance(shape, Rectangle) else item.group_id
            image.annotations.append(Annotation(item.label, shape, ignore=ignore, group=group))


def _is_other(pair: Pair) -> bool:
    """Whether it is some other program's JSON file."""
    if not (pair.is_orphan and pair.path):
        return False
    try:
        return read_json(pair.path, _Probe).shapes is None
    except InputError:
        return True


def _shape(item: _Shape) -> Shape | Unusable:
    match item.shape_type, item.points:
        case None | "polygon" | "oriented_rectangle" | "rotation", points:
            return polygon(points)
        case "rectangle", points if len(points) in (2, 4):  # Drawn from any corner.
            return Rectangle(*polygon(points).box())
        case "circle", [centre, edge]:
            radius = math.dist(centre, edge)
            return ellipse(centre, (radius, radius))
        case "mask", [(left, top), _] if item.mask:
            return Bitmap(partial(_decode, item.mask), whole_pixel(left), whole_pixel(top))
        case "rectangle" | "circle" | "mask", _:
            raise ShapeError(f"an incomplete {item.shape_type}")
    return Unusable(str(item.shape_type))


def _decode(png: bytes, size: Size) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as file:
            require_fit(file.size, size)
            return np.asarray(file.convert("L")) > 0
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ShapeError(f"a mask that cannot be used ({error})") from error
