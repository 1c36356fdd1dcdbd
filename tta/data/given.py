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

from tta.data.decoding import pixels_of, read_image
from tta.data.images import Resolution
from tta.data.unlabelled import unlabelled_images
from tta.errors import InputError
from tta.progress import progress

KEYS = ("image", "img")  # Where an item that is a dictionary holds its image.


def as_image(item: Any) -> Tensor:
    """`(3, H, W)` uint8 RGB. An item that comes with a label loses it."""
    if isinstance(item, Mapping):
        item = next((item[key] for key in KEYS if key in item), item)
    elif isinstance(item, tuple | list) and item:
        item = item[0]
    if isinstance(item, str | os.PathLike):
        return read_image(Path(item).expanduser())
    if isinstance(item, Image.Image):
        return pixels_of(item.copy(), "A PIL image")
    if isinstance(item, np.ndarray):
        item = torch.from_numpy(np.atleast_3d(item).copy()).movedim(-1, 0)
    if not isinstance(item, Tensor):
        raise InputError(f"An image must be a path, PIL image, array or tensor, not {type(item)}.")
    if item.ndim != 3 or len(item) not in (1, 3) or not item.numel():
        raise InputError(
            "An image must have 3 channels or 1, first in a tensor and last in an array. This one "
            f"reads as {tuple(item.shape)}, channels first."
        )
    item = item.detach().cpu().as_subclass(Tensor).expand(3, -1, -1)
    if item.dtype == torch.uint8:
        return item.clone()  # A stream keeps its images, and the caller may reuse the memory.
    if not (item.is_floating_point() and item.min() >= -0.001 and item.max() <= 1.001):
        raise InputError(
            f"Pixels must be uint8, or floats from 0 to 1, but these are {item.dtype} from "
            f"{item.min():.3g} to {item.max():.3g}. Give images before they are normalised."
        )
    return (255 * item.float()).round_().byte()


def listed(images: Any) -> Any:
    """Something that has a length and an index."""
    if isinstance(images, str | os.PathLike):
        folder = Path(images).expanduser()
        return [f"{folder}/{name}" for name in unlabelled_images(folder, "images")]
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
    return images


def read_pool(
    items: Any, positions: Sequence[int], resolution: Resolution, lenient: bool
) -> tuple[list[Tensor], list[str]]:
    """The images at the working size, and if `lenient` a warning for each that is broken."""
    pool, problems = [], []
    for position in progress(positions, "Reading"):
        try:
            pool.append(resolution.apply(as_image(items[position])))
        except InputError as error:
            if not lenient:
                raise
            problems.append(f"Skipped an image. {error}")
    if not pool:
        raise InputError(f"None of the images can be read. {problems[0]}")
    return pool, problems


def drawn(count: int, budget: int, seed: int) -> list[int]:
    """The positions that a run with this seed adapts on."""
    positions = list(range(count))
    random.Random(seed).shuffle(positions)
    return positions[:budget]
