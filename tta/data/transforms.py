"""Random views of uint8 images. All randomness comes from torch."""

from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torchvision.transforms import v2

from tta.data.images import resize, size_of
from tta.utils.options import Fraction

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
