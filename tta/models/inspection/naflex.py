"""transformers' NaFlex models, which take sequences of patches, as models that take pixels."""

from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Unpatched:
    """A NaFlex image processor, with its patches put together again."""

    processor: Any

    def __call__(self, picture: Image.Image) -> Tensor:
        inputs, side = self.processor(picture, return_tensors="pt"), self.processor.patch_size
        rows, columns = inputs["spatial_shapes"][0].tolist()
        patches = inputs["pixel_values"][0, : rows * columns].view(rows, columns, side, side, -1)
        return patches.permute(4, 0, 2, 1, 3).reshape(-1, rows * side, columns * side)


def cut_into_patches(network: Any, arguments: tuple[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """A forward pre-hook. It gives the patches, their attention mask and each grid's shape."""
    (pixels,), side = arguments, network.config.vision_config.patch_size
    rows, columns = (max(1, round(length / side)) for length in pixels.shape[2:])
    if pixels.shape[2:] != (rows * side, columns * side):  # A rescaled view.
        pixels = F.interpolate(pixels, (rows * side, columns * side), mode="bilinear")
    grid = pixels.unflatten(3, (columns, side)).unflatten(2, (rows, side))
    patches = grid.permute(0, 2, 4, 3, 5, 1).reshape(len(pixels), rows * columns, -1)
    mask = torch.ones_like(patches[..., 0], dtype=torch.int32)
    return patches, mask, torch.tensor([[rows, columns]] * len(pixels))
