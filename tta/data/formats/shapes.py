"""The regions that labelling tools draw. Each gives a box to detect, and pixels to segment.

Coordinates are continuous: the top left pixel spans 0 to 1. A pixel is in a shape if its centre is.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
from pycocotools import mask as coco_mask

from tta.data.samples import Size

Box = tuple[float, float, float, float]  # Left, top, right and bottom.
Patch = tuple[int, int, np.ndarray]  # Left, top, and booleans. It may cross the image's border.
LARGEST = 1e9  # For any coordinate or angle.
REACH = 10  # A polygon may extend this many image sizes, which bounds the time to draw it.
ELLIPSE_CORNERS = 360


class ShapeError(ValueError):
    """The message completes "The file has …"."""


class Rectangle(Struct, frozen=True, gc=False):
    left: float
    top: float
    right: float
    bottom: float

    def scaled(self, size: Size) -> "Rectangle":
        width, height = size
        return Rectangle(
            self.left * width, self.top * height, self.right * width, self.bottom * height
        )

    def box(self) -> Box:
        return self.left, self.top, self.right, self.bottom

    def corners(self) -> "Polygon":
        left, top, right, bottom = self.box()
        return polygon([left, top, right, top, right, bottom, left, bottom])

    def patch(self, size: Size) -> Patch:
        left, top, right, bottom = (
            math.ceil(min(max(edge, 0), side) - 0.5)
            for edge, side in zip(self.box(), size * 2, strict=True)
        )
        return left, top, np.ones((bottom - top, right - left), bool)


class Polygon(Struct, frozen=True, gc=False):
    points: np.ndarray  # `(N, 2)`

    def scaled(self, size: tuple[float, float]) -> "Polygon":
        return Polygon(self.points * size)

    def rotated(self, degrees: float, pivot: tuple[float, float]) -> "Polygon":
        """Clockwise as the image is shown."""
        _require_numbers([degrees, *pivot])
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return Polygon((self.points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot)

    def box(self) -> Box:
        xs, ys = self.points.T.tolist()
        return min(xs), min(ys), max(xs), max(ys)

    def patch(self, size: Size) -> Patch:
        if np.abs(self.points).max() > REACH * max(size):
            raise ShapeError(f"a polygon that reaches far beyond the {size[0]}x{size[1]} image")
        left, top = np.floor(self.points.min(0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(self.points.max(0)).clip(0, size).astype(int).tolist()
        if len(self.points) < 3 or left == right or top == bottom:
            return left, top, np.zeros((0, 0), bool)
        outline = (self.points - (left, top)).ravel().tolist()
        (encoded,) = coco_mask.frPyObjects([outline], bottom - top, right - left)
        return left, top, coco_mask.decode(encoded).astype(bool)


class Bitmap(Struct, frozen=True):
    """Painted pixels. They are decoded on use, and checked against the image's size first."""

    decode: Callable[[Size], np.ndarray]
    left: int = 0
    top: int = 0

    def patch(self, size: Size) -> Patch:
        return self.left, self.top, self.decode(size)


class Unusable(Struct, frozen=True):
    """A shape that encloses no area, such as a polyline. Its class must be dropped."""

    kind: str


Shape = Rectangle | Polygon | Bitmap


def _require_numbers(values: ArrayLike) -> None:
    if not np.abs(values).max() < LARGEST:
        raise ShapeError("a shape with a value that is no number")


def polygon(coordinates: ArrayLike) -> Polygon:
    """From points, or from x and y in turn."""
    values = np.asarray(coordinates, np.float64)
    if values.size == 0 or values.size % 2:
        raise ShapeError(f"a polygon of {values.size} coordinates")
    _require_numbers(values)
    return Polygon(values.reshape(-1, 2))


def rectangle(box: Sequence[float], degrees: float = 0) -> Rectangle | Polygon:
    """Rotated about its centre."""
    left, top, right, bottom = box
    upright = Rectangle(left, top, right, bottom)
    if not degrees:
        return upright
    return upright.corners().rotated(degrees, ((left + right) / 2, (top + bottom) / 2))


def ellipse(centre: tuple[float, float], radii: tuple[float, float], degrees: float = 0) -> Polygon:
    _require_numbers([*centre, *radii])
    angles = np.linspace(0, 2 * math.pi, ELLIPSE_CORNERS, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    return Polygon(circle * radii + centre).rotated(degrees, centre)


def whole_pixel(value: float) -> int:
    if not abs(value) < LARGEST:
        raise ShapeError(f"the size or position {value}")
    return round(value)


def require_fit(bitmap: Size, image: Size) -> None:
    """A tool's bitmap may include the pixel after the last."""
    if not all(0 <= own <= side + 1 for own, side in zip(bitmap, image, strict=True)):
        raise ShapeError(f"a {bitmap[0]}x{bitmap[1]} mask for a {image[0]}x{image[1]} image")


def decode_runs(runs: Sequence[int], pixels: int) -> np.ndarray:
    """Run lengths of background and foreground in turn, as flat booleans."""
    if sum(runs) != pixels or min(runs, default=-1) < 0:
        raise ShapeError(f"a mask whose run lengths do not add up to its {pixels} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def box_of(shape: Shape, size: Size) -> Box | None:
    """None for a bitmap in which nothing is painted."""
    if not isinstance(shape, Bitmap):
        return shape.box()
    left, top, pixels = shape.patch(size)
    columns, rows = np.flatnonzero(pixels.any(0)).tolist(), np.flatnonzero(pixels.any(1)).tolist()
    if not columns:
        return None
    return left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1


def paint(mask: np.ndarray, patch: Patch, value: int) -> None:
    left, top, pixels = patch
    pixels = pixels[max(0, -top) :, max(0, -left) :]
    window = mask[max(0, top) :, max(0, left) :][: pixels.shape[0], : pixels.shape[1]]
    window[pixels[: window.shape[0], : window.shape[1]]] = value
