"""Random views of uint8 images. All randomness comes from torch's global generator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torchvision.transforms import v2

from tta.data.images import resize, resize_label, size_of
from tta.data.samples import Boxes, Category, Label, Size, mirror
from tta.options import Fraction

Scales = tuple[PositiveFloat, PositiveFloat]  # The range of a random resizing factor.

rand_augment = v2.RandAugment()


@dataclass(frozen=True)
class Photometric:
    """A strong view that leaves every pixel in its place."""

    jitter: Fraction  # The range of brightness, contrast and saturation; hue gets a quarter.
    greyscale: Fraction
    blur: Fraction

    def __call__(self, image: Tensor) -> Tensor:
        if self.jitter:
            image = v2.ColorJitter(self.jitter, self.jitter, self.jitter, self.jitter / 4)(image)
        if coin(self.greyscale):
            image = v2.functional.rgb_to_grayscale(image, 3)
        return v2.GaussianBlur(7, (0.1, 2.0))(image) if coin(self.blur) else image


def rotate_crop(image: Tensor) -> Tensor:
    """The TeST paper's weak view: up to 10 degrees of rotation, and a crop."""
    height, width = image.shape[-2:]
    crop = v2.RandomResizedCrop((height, width), (0.8, 1.0), (width / height, width / height))
    return crop(v2.RandomRotation(10, v2.InterpolationMode.BILINEAR)(image))


def uniform(bounds: tuple[float, float]) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * torch.rand(()).item()


def coin(chance: float = 0.5) -> bool:
    return bool(torch.rand(()) < chance)


def rescale(image: Tensor, scale: float) -> Tensor:
    """Resize by a factor. Sides become multiples of 16, which keeps convolution plans few."""
    if scale == 1:
        return image
    width, height = (max(1, round(side * scale / 16)) * 16 for side in size_of(image))
    return resize(image, (width, height))


def flip(image: Tensor, label: Label) -> tuple[Tensor, Label]:
    if isinstance(label, Boxes):
        return image.flip(-1), replace(label, xyxy=mirror(label.xyxy))
    return image.flip(-1), label.flip(-1) if isinstance(label, Tensor) else label


def crop(image: Tensor, label: Label, corner: tuple[int, int], size: Size) -> tuple[Tensor, Label]:
    """Cut a window out. Boxes are clipped to it, and those left with no area are dropped."""
    (left, top), (width, height) = corner, size
    window = image[:, top : top + height, left : left + width]
    if isinstance(label, Category):
        return window, label
    if isinstance(label, Tensor):
        return window, label[top : top + height, left : left + width]
    xyxy = (label.pixels(size_of(image)) - torch.tensor(corner * 2)) / torch.tensor(size * 2)
    return window, replace(label, xyxy=xyxy.clamp(0, 1)).with_area()


def labelled_views(
    batch: Sequence[tuple[Tensor, Label]], scales: Scales, crop_size: Size | None = None
) -> tuple[list[Tensor], list[Label]]:
    """Rescale a batch by one random factor, then flip and crop each image with its label."""
    scale = uniform(scales)
    images, labels = [], []
    for image, label in batch:
        image = rescale(image, scale)
        label = resize_label(label, size_of(image))
        if coin():
            image, label = flip(image, label)
        if crop_size:
            width, height = map(min, crop_size, size_of(image))
            left = int(torch.randint(image.shape[2] - width + 1, ()))
            top = int(torch.randint(image.shape[1] - height + 1, ()))
            image, label = crop(image, label, (left, top), (width, height))
        images.append(image)
        labels.append(label)
    return images, labels
