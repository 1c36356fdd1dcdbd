"""The augmented views of the online methods.

A model whose rows have a place gets only the steps that leave every pixel where it is.
"""

import math
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms import v2

from tta.data.transforms import Photometric, coin, uniform
from tta.methods.online import Batch
from tta.models.adapter import Adapter

JITTER = Photometric(jitter=0.4, greyscale=0.2, blur=0.5)
NO_JITTER = Photometric(jitter=0, greyscale=0.2, blur=0.5)
SMALL = 64  # Images no larger than this, such as CIFAR's, are not cropped hard.


@dataclass(frozen=True)
class Views:
    located: bool

    @classmethod
    def of(cls, model: Adapter) -> "Views":
        return cls(model.located)

    def weak(self, images: Batch) -> Batch:
        """A shift of up to a fourteenth of the side, as 224 pixels have within 256, and a flip."""
        if self.located:
            return images
        crop = v2.RandomCrop
        return [
            _maybe_flip(crop(i.shape[1:], min(i.shape[1:]) // 14, padding_mode="reflect")(i))
            for i in images
        ]

    def strong(self, images: Batch) -> Batch:
        """MoCo v2's view: a resized crop, a flip, colour jitter, greyscale and blur."""
        if not self.located:
            images = [_maybe_flip(_resized_crop(image)) for image in images]
        return [(JITTER if coin(0.8) else NO_JITTER)(image) for image in images]

    def cotta(self, images: Batch, noisy: bool = True) -> Batch:
        """CoTTA's view, with one draw for all images of a size. ROID's is not `noisy`."""
        views: list[Tensor] = []
        for _, group in groupby(images, key=lambda image: image.shape):
            batch = v2.ColorJitter(0.4, 0.3, 0.5, 0.06)(torch.stack(list(group)) / 255)
            batch = batch.clamp(min=1e-8) ** uniform((0.7, 1.3))
            if not self.located:
                batch = _maybe_flip(_random_affine(batch, "border" if noisy else "reflection"))
            if noisy:
                batch = v2.GaussianBlur(5, (0.001, 0.5))(batch) + 0.005 * torch.randn_like(batch)
            views += (255 * batch).round_().clamp_(0, 255).byte().unbind()
        return views


def _maybe_flip(image: Tensor) -> Tensor:
    return image.flip(-1) if coin() else image


def _resized_crop(image: Tensor) -> Tensor:
    size = image.shape[1:]
    return v2.RandomResizedCrop(size, (0.2, 1.0))(image) if max(size) > SMALL else image


def _random_affine(batch: Tensor, padding: str) -> Tensor:
    """Up to 15 degrees, a tenth of the scale, and an eighth of the side.

    The eighth is CoTTA's sixteenth of an image that was padded to twice its size.
    """
    angle, scale = math.radians(uniform((-15, 15))), uniform((0.9, 1.1))
    cos, sin = math.cos(angle) / scale, math.sin(angle) / scale
    x, y = (uniform((-0.25, 0.25)) for _ in range(2))  # The grid's side is 2.
    matrix = batch.new_tensor([[[cos, -sin, x], [sin, cos, y]]])
    grid = F.affine_grid(matrix, [1, *batch.shape[1:]], align_corners=False)
    grids = grid.expand(len(batch), -1, -1, -1)
    return F.grid_sample(batch, grids, padding_mode=padding, align_corners=False)
