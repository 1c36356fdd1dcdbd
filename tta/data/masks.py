"""Masks whose values are class ids."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor

from tta.data.decoding import opened
from tta.data.images import check_frame
from tta.data.samples import IGNORE, Size
from tta.errors import InputError

UNKNOWN = -1
VALUES = 2**16


def read_mask(path: Path, size: Size | None) -> np.ndarray:
    """The upright raw values, or a palette's indices. With `size`, it must be that large."""
    with opened(path) as file:
        is_deep = any(";16" in str(tile.args) for tile in getattr(file, "tile", ()))
        mask = np.array(ImageOps.exif_transpose(file))
    if mask.ndim == 3:
        # Grey that was saved as RGB is fine, unless it has 16 bits: Pillow keeps only the top 8.
        if is_deep or (mask.shape[2] > 2 and (mask[..., 1:3] != mask[..., :1]).any()):
            raise InputError(f"{path} has colour channels. Use masks with one class id per pixel.")
        mask = mask[..., 0]
    if size:
        check_frame(path, (mask.shape[1], mask.shape[0]), size)
    return mask.astype(np.uint8) if mask.dtype == bool else mask


class IdTable:
    """Turns a mask's ids into class indices. Any id that is not listed is an error."""

    def __init__(self, indices: Mapping[int, int], ignored: Iterable[int], advice: str) -> None:
        self.table, self.advice = np.full(VALUES, UNKNOWN, np.int16), advice
        self.table[list(ignored)] = IGNORE
        self.table[list(indices)] = [IGNORE if index < 0 else index for index in indices.values()]

    def read(self, path: Path, size: Size) -> Tensor:
        return self.convert(read_mask(path, size), path)

    def convert(self, ids: np.ndarray, path: Path) -> Tensor:
        if ids.dtype.kind == "f" or ids.min() < 0 or ids.max() >= VALUES:
            raise InputError(
                f"{path} holds values that are no class ids. Save it with 8 or 16 bits."
            )
        indices = self.table.take(ids)
        if indices.min() == UNKNOWN:
            raise InputError(f"{path} holds the value {ids[indices == UNKNOWN][0]}. {self.advice}")
        return torch.from_numpy(indices.astype(np.uint8))
