"""Images that are handed over in Python: files, PIL images, arrays, tensors and datasets."""

import os
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import IterableDataset

from tta.data.pixels.decoding import decode, raster_of
from tta.data.pixels.raster import Range, Raster
from tta.data.samples import Label, Sample, Size
from tta.data.unlabelled import no_label
from tta.utils.errors import InputError
from tta.utils.randomness import global_generator

IMAGE_KEYS = ("image", "img")  # Where an item that is a dictionary holds its image.


def require_indexable(items: Any, argument: str) -> None:
    if isinstance(items, Tensor | np.ndarray) and items.ndim != 4:
        raise InputError(f"A batch of images has 4 dimensions, not {items.ndim}. Use [image].")
    if isinstance(items, Mapping | IterableDataset) or not (
        isinstance(items, Sized) and hasattr(items, "__getitem__")
    ):
        raise InputError(
            f"{argument} must be a folder, a list or a Dataset, not {type(items).__name__}. "
            "Of a DataLoader, give its dataset."
        )
    if not len(items):
        raise InputError("There are no images.")


def samples_of(
    items: Any,
    positions: Sequence[int],
    pixel_range: Range | None,
    label_of: Callable[[int, Size], Label] | None = None,
) -> list[Sample]:
    """An item is fetched only when its pixels or its label are read."""

    def pixels(position: int) -> Raster:
        with nullcontext() if isinstance(items, list | tuple | Tensor) else global_generator():
            item = items[position]
        return as_raster(item, pixel_range)

    samples = []
    for position in positions:
        label = partial(label_of, position) if label_of else no_label
        samples.append(Sample(Path(), str(position), label, pixels=partial(pixels, position)))
    return samples


def as_raster(item: Any, pixel_range: Range | None) -> Raster:
    """An item that comes with a label loses it."""
    if isinstance(item, Mapping):
        item = next((item[key] for key in IMAGE_KEYS if key in item), item)
    elif isinstance(item, tuple | list) and item:
        item = item[0]
    if isinstance(item, str | os.PathLike):
        return decode(Path(item).expanduser())
    if isinstance(item, Image.Image):
        try:
            return raster_of(item.copy())
        except OSError as error:  # Pillow decodes a file only now.
            raise InputError(f"Cannot decode a PIL image: {error}.") from error
    array = _channels_last(item)
    if array.dtype.kind != "f" or pixel_range:
        return Raster.of(array)
    # Floats may be normalised, so no range is sought for them.
    if not (array.min() >= -0.001 and array.max() <= 1.001):
        raise InputError(
            f"Pixels must be integers, or floats from 0 to 1, but these are {array.dtype} from "
            f"{array.min():.3g} to {array.max():.3g}. Give images before they are normalised, "
            "or set pixel_range=(black, white)."
        )
    return Raster.of((255 * array.astype(np.float32)).round().astype(np.uint8))


def _channels_last(item: Any) -> np.ndarray:
    if isinstance(item, np.ndarray):
        array = np.atleast_3d(item)
    elif isinstance(item, Tensor):
        tensor = item.detach().cpu().as_subclass(Tensor)
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        array = np.moveaxis(array, 0, -1) if array.ndim == 3 else array
    else:
        raise InputError(f"An image must be a path, PIL image, array or tensor, not {type(item)}.")
    if array.ndim != 3 or array.shape[2] not in (1, 3) or not array.size:
        raise InputError(
            "An image must have 3 channels or 1, first in a tensor and last in an array. This one "
            f"has the shape {tuple(item.shape)}."
        )
    if array.dtype.kind not in "buif":
        raise InputError(f"Pixels must be numbers, but these are {array.dtype}.")
    return array
