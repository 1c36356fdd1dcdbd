"""Masks whose values are class ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor

from tta.data.images import check_frame
from tta.data.pixels.decoding import opened
from tta.data.samples import IGNORE, Size
from tta.utils.errors import InputError

UNKNOWN = -1
VALUES = 2**16


@dataclass(frozen=True)
class MaskFile:
    """An upright mask as it is stored."""

    path: Path
    values: np.ndarray  # `(H, W)` values or palette indices, or `(H, W, 3)` colours.
    alpha: np.ndarray | None
    palette: np.ndarray | None  # `(256, 3)`
    is_one_bit: bool

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    @cached_property
    def used_indices(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.values.ravel())).tolist()

    def ids(self) -> np.ndarray:
        """The values or indices. Grey that was saved as RGB is fine."""
        if self.values.ndim == 2:
            return self.values
        if (self.values[..., 1:] != self.values[..., :1]).any():
            raise InputError(
                f"{self.path} has colour channels. Set dataset.classes to a table of colours, with "
                "lines such as crack:128,0,0, or use masks with one class id per pixel."
            )
        return self.values[..., 0]


def open_mask(path: Path) -> MaskFile:
    with opened(path) as file:
        if getattr(file, "n_frames", 1) > 1:
            raise InputError(f"{path} has several pages. Save one mask with all classes in it.")
        is_deep = any(";16" in str(tile.args) for tile in getattr(file, "tile", ()))
        if is_deep and len(file.getbands()) > 1:  # Pillow would keep only the top 8 bits.
            raise InputError(f"{path} has 16-bit colour channels. Save it with one channel.")
        image = ImageOps.exif_transpose(file)
        values, alpha, palette = np.asarray(image), None, None
        if image.mode == "P":
            palette = np.zeros((256, 3), np.uint8)
            colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
            palette[: len(colours)] = colours
    if image.mode in ("LA", "RGBA"):
        alpha = values[..., -1]
    if values.ndim == 3:
        values = values[..., :3] if values.shape[2] > 2 else values[..., 0]
    is_one_bit = values.dtype == bool
    values = values.astype(np.uint8) if is_one_bit else values
    return MaskFile(path, values, alpha, palette, is_one_bit)


def read_mask(path: Path, size: Size | None) -> np.ndarray:
    """The upright raw values, or a palette's indices. With `size`, it must be that large."""
    mask = open_mask(path)
    if size:
        check_frame(path, mask.size, size)
    return mask.ids()


class IdTable:
    """Turns a mask's ids into class indices. Any id that is not listed is an error."""

    def __init__(self, indices: Mapping[int, int], ignored: Iterable[int], advice: str) -> None:
        self.table, self.advice = np.full(VALUES, UNKNOWN, np.int16), advice
        self.table[list(ignored)] = IGNORE
        self.table[list(indices)] = [IGNORE if index < 0 else index for index in indices.values()]

    def read(self, path: Path, size: Size) -> Tensor:
        return self.convert(read_mask(path, size), path)

    def convert(self, ids: np.ndarray, path: Path | str) -> Tensor:
        if ids.dtype.kind == "f" or ids.min() < 0 or ids.max() >= VALUES:
            raise InputError(
                f"{path} holds values that are no class ids. Save it with 8 or 16 bits."
            )
        indices = self.table.take(ids)
        if indices.min() == UNKNOWN:
            raise InputError(f"{path} holds the value {ids[indices == UNKNOWN][0]}. {self.advice}")
        return torch.from_numpy(indices.astype(np.uint8))
