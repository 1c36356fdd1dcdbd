"""Images that are handed over in Python: files, PIL images, arrays, tensors and datasets."""

import os
import random
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tta.data.decoding import decode, raster_of
from tta.data.images import Resolution, decode_sample
from tta.data.pixel_range import PixelRange
from tta.data.raster import Range, Raster
from tta.data.samples import Sample
from tta.data.unlabelled import unlabelled_samples
from tta.errors import InputError
from tta.progress import progress

KEYS = ("image", "img")  # Where an item that is a dictionary holds its image.


def as_raster(item: Any) -> Raster:
    """An item that comes with a label loses it."""
    if isinstance(item, Mapping):
        item = next((item[key] for key in KEYS if key in item), item)
    elif isinstance(item, tuple | list) and item:
        item = item[0]
    if isinstance(item, Sample):
        return decode_sample(item)
    if isinstance(item, str | os.PathLike):
        return decode(Path(item).expanduser())
    if isinstance(item, Image.Image):
        return raster_of(item.copy())
    if isinstance(item, Tensor):
        item = item.detach().cpu().as_subclass(Tensor)
        item = item.float() if item.dtype == torch.bfloat16 else item
        array = item.movedim(0, -1).numpy() if item.ndim == 3 else item.numpy()[..., None, None]
    elif isinstance(item, np.ndarray):
        array = np.atleast_3d(item)
    else:
        raise InputError(f"An image must be a path, PIL image, array or tensor, not {type(item)}.")
    if array.ndim != 3 or array.shape[2] not in (1, 3) or not array.size:
        raise InputError(
            "An image must have 3 channels or 1, first in a tensor and last in an array. This one "
            f"has the shape {tuple(item.shape)}."
        )
    if array.dtype.kind not in "buif":
        raise InputError(f"Pixels must be numbers, but these are {array.dtype}.")
    return Raster.of(array, in_memory=True)


def needs_range(raster: Raster) -> bool:
    """Floats in memory may be normalised, so no range is sought for them."""
    return raster.is_deep and not (raster.in_memory and raster.values.dtype.kind == "f")


def as_image(raster: Raster, pixel_range: PixelRange) -> Tensor:
    """`(3, H, W)` uint8 RGB."""
    values = raster.values
    if needs_range(raster) or not raster.is_deep or pixel_range.given:
        return pixel_range.to_rgb(raster)
    if not (values.min() >= -0.001 and values.max() <= 1.001):
        raise InputError(
            f"Pixels must be integers, or floats from 0 to 1, but these are {values.dtype} from "
            f"{values.min():.3g} to {values.max():.3g}. Give images before they are normalised, "
            "or set pixel_range=(black, white)."
        )
    return raster.to_rgb((0, 1))


def listed(images: Any) -> tuple[Any, list[str]]:
    """Something that has a length and an index, and a note on what a folder holds besides."""
    if isinstance(images, str | os.PathLike):
        return unlabelled_samples(Path(images).expanduser(), "images")
    if isinstance(images, Tensor | np.ndarray) and images.ndim != 4:
        raise InputError(f"A batch of images has 4 dimensions, not {images.ndim}. Use [image].")
    if isinstance(images, Mapping) or not (
        isinstance(images, Sized) and hasattr(images, "__getitem__")
    ):
        raise InputError(
            f"images must be a folder, a list or a Dataset, not {type(images).__name__}. "
            "Of a DataLoader, give its dataset."
        )
    if not len(images):
        raise InputError("There are no images.")
    return images, []


def read_pool(
    items: Any, positions: Sequence[int], resolution: Resolution, given: Range | None, lenient: bool
) -> tuple[list[Tensor], list[str], PixelRange]:
    """The images at the working size, warnings for those that are skipped, and the range."""
    # Only files are read in parallel: a Dataset need not be safe for threads.
    pixel_range = PixelRange(given, positions, lambda n: as_raster(items[n]), in_parallel=lenient)
    pool, problems = [], []
    for position in progress(positions, "Reading"):
        try:
            pool.append(resolution.apply(as_image(as_raster(items[position]), pixel_range)))
        except InputError as error:
            if not lenient:
                raise
            problems.append(f"Skipped an image. {error}")
    if not pool:
        raise InputError(f"None of the images can be read. {problems[0]}")
    return pool, problems, pixel_range


def drawn(count: int, budget: int, seed: int) -> list[int]:
    """The positions that a run with this seed adapts on."""
    positions = list(range(count))
    random.Random(seed).shuffle(positions)
    return positions[:budget]
