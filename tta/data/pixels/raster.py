"""An image's values as its file holds them, and the 8-bit RGB that a model gets."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

Range = tuple[float, float]  # The values that stand for black and for white.
NEARLY_WHITE = 240
SENSOR_BITS = (8, 10, 12, 14, 16)


def sensor_white(greatest: float) -> float:
    """The top of the least depth that holds this value."""
    return next((2**bits - 1 for bits in SENSOR_BITS if greatest < 2**bits), greatest)


@dataclass(frozen=True)
class Raster:
    values: np.ndarray  # (H, W, 1 or 3), upright. NaN marks missing data.
    alpha: np.ndarray | None = None  # (H, W, 1), from 0 to 1.
    inverted: bool = False  # Whether the least value is white.

    @classmethod
    def of(cls, array: np.ndarray, inverted: bool = False) -> "Raster":
        """From grey or RGB values, either of which may have an alpha channel after them."""
        array = np.atleast_3d(array)
        if array.dtype == bool:
            array = 255 * array.astype(np.uint8)
        if array.shape[2] in (1, 3):
            return cls(array, None, inverted)
        values, alpha = array[..., :-1], array[..., -1:]
        if alpha.min() == alpha.max():  # Cameras pad their pixels with an unused fourth byte.
            return cls(values, None, inverted)
        opaque = 1 if alpha.dtype.kind == "f" else sensor_white(float(alpha.max()))
        return cls(values, (alpha.astype(np.float32) / opaque).clip(0, 1), inverted)

    @property
    def is_deep(self) -> bool:
        """Whether it needs a range to become 8-bit."""
        return self.values.dtype != np.uint8

    def to_rgb(self, value_range: Range | None = None) -> Tensor:
        """`(3, H, W)` uint8, in memory of its own."""
        values = self.values
        if self.is_deep:
            assert value_range is not None
            black, white = value_range
            exact = np.result_type(values.dtype, np.float32)
            scaled = (values.astype(exact) - black) * (255 / (white - black))
            values = np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)
        if self.inverted:
            values = 255 - values
        if self.alpha is not None:
            values = _composited(values, self.alpha)
        rgb = values.repeat(3, 2) if values.shape[2] == 1 else values.copy(order="K")
        return torch.from_numpy(rgb).permute(2, 0, 1)


def _composited(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """On white, as on a page, unless nothing would show there."""
    is_white = (values[alpha[..., 0] > 0] >= NEARLY_WHITE).all()
    background = 0 if is_white else 255
    return (values * alpha + background * (1 - alpha)).round().astype(np.uint8)
