"""Decoding images and masks, each once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.io import decode_image
from torchvision.transforms.v2 import functional as transforms

from tta.data.samples import Boxes, Label, Sample, Size
from tta.errors import InputError

CACHE_BYTES = 2 * 2**30  # For each set of images; those beyond it are decoded at every use.


def read_image(path: Path) -> Tensor:
    """`(3, H, W)` uint8 RGB, upright."""
    try:
        image = decode_image(path, mode="RGB", apply_exif_orientation=True)
    except RuntimeError as error:
        raise InputError(f"Cannot decode {path}: {error}\nReplace or remove the file.") from error
    return transforms.to_dtype(image, torch.uint8, scale=True)


def read_mask(path: Path, size: Size) -> np.ndarray:
    """The raw values of a one-channel PNG, which must be as large as its image."""
    try:
        with Image.open(path) as file:
            mask = np.array(file)
    except OSError as error:
        raise InputError(f"Cannot decode {path}: {error}\nReplace the file.") from error
    if mask.ndim != 2:
        raise InputError(f"{path} has colour channels. Use masks with one class id per pixel.")
    check_frame(path, (mask.shape[1], mask.shape[0]), size)
    return mask


def check_frame(path: Path, labelled: Size, size: Size) -> None:
    if labelled != size:
        raise InputError(
            f"{path} is for a {labelled[0]}x{labelled[1]} image, but the image is "
            f"{size[0]}x{size[1]}. Use images and labels from the same copy of the dataset."
        )


def size_of(image: Tensor) -> Size:
    return image.shape[-1], image.shape[-2]


def resize(image: Tensor, size: Size) -> Tensor:
    return transforms.resize(image, [size[1], size[0]], antialias=True)


def resize_label(label: Label, size: Size) -> Label:
    if isinstance(label, Boxes):
        return label
    nearest = transforms.InterpolationMode.NEAREST_EXACT
    return transforms.resize(label[None], [size[1], size[0]], nearest)[0]


@dataclass(frozen=True)
class Resolution:
    """The size that a model works at: a short side, or an exact width and height."""

    size: int | Size
    longest_side: int | None = None

    def fit(self, original: Size) -> Size:
        if not isinstance(self.size, int):
            return self.size
        scale = self.size / min(original)
        if self.longest_side:
            scale = min(scale, self.longest_side / max(original))
        return max(1, round(original[0] * scale)), max(1, round(original[1] * scale))


class Images:
    """Samples as uint8 images at the working resolution, with their labels on request."""

    def __init__(self, samples: Sequence[Sample], resolution: Resolution) -> None:
        self.samples = samples
        self.resolution = resolution
        self._sizes: dict[int, Size] = {}
        self._images: dict[int, Tensor] = {}
        self._targets: dict[int, Label] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Tensor:
        if index in self._images:
            return self._images[index]
        image = read_image(self.samples[index].path)
        self._sizes[index] = size_of(image)
        image = resize(image, self.resolution.fit(size_of(image)))
        if self._bytes + image.nbytes <= CACHE_BYTES:
            self._images[index] = image
            self._bytes += image.nbytes
        return image

    def original_size(self, index: int) -> Size:
        if index not in self._sizes:
            self[index]
        return self._sizes[index]

    def label(self, index: int) -> Label:
        """The label as it is scored: masks keep the file's size."""
        sample = self.samples[index]
        return sample.read_label(sample.label_path, self.original_size(index))

    def target(self, index: int) -> Label:
        """The label as it is trained on: masks have the working size."""
        if index in self._targets:
            return self._targets[index]
        target = resize_label(self.label(index), self.resolution.fit(self.original_size(index)))
        if index in self._images or isinstance(target, Boxes):
            self._targets[index] = target
        return target
