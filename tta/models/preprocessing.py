"""A user's or a library's own preprocessing, split into resizing and scaling.

Methods augment uint8 images, so the scaling has to come last and apart.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from tta.data.images import Resolution, size_of
from tta.data.samples import Size
from tta.errors import InputError

Preprocess = Callable[[Image.Image], Any]  # Gives a `(3, H, W)` tensor, or `pixel_values`.
GREYS = (0, 51, 255)


@dataclass(frozen=True, kw_only=True)
class Preprocessed(Resolution):
    """What `preprocess` makes of an image, with its scaling undone."""

    preprocess: Preprocess = field(repr=False)
    mean: list[float]
    std: list[float]
    fixed_size: Size | None  # Set if every image comes out the same size.
    is_whole: bool  # Whether nothing is cropped or padded.
    digest: str  # Tells two kinds of resizing apart, for caches.

    @classmethod
    def of(cls, preprocess: Preprocess) -> "Preprocessed":
        """Find the scaling from what becomes of plain images."""
        plain = [_run(preprocess, Image.new("RGB", (400, 300), (grey,) * 3)) for grey in GREYS]
        black, grey, white = (x[:, x.shape[1] // 2, x.shape[2] // 2] for x in plain)
        share = (grey - black) / (white - black)
        if not ((share - GREYS[1] / 255).abs() < 0.01).all():
            raise InputError(
                "preprocess must scale all images alike, as Normalize does. This one depends on "
                "the image, or is not linear."
            )
        size, upright = size_of(plain[0]), size_of(_run(preprocess, Image.new("RGB", (320, 480))))
        ramp = (torch.linspace(0, 127, 300)[:, None] + torch.linspace(0, 128, 400)).byte()
        seen = _run(preprocess, Image.fromarray(ramp.numpy()).convert("RGB"))
        corners = torch.stack([seen[:, 0, 0] - black, seen[:, -1, -1] - white]) / (white - black)
        return cls(
            size,
            preprocess=preprocess,
            mean=(black / (black - white)).tolist(),
            std=(1 / (white - black)).tolist(),
            fixed_size=size if size == upright else None,
            is_whole=bool(corners.abs().max() < 0.03),
            digest=hashlib.sha256(seen.numpy().tobytes()).hexdigest()[:16],
        )

    def fit(self, original: Size) -> Size:
        return self.fixed_size or size_of(_run(self.preprocess, Image.new("RGB", original)))

    def apply(self, image: Tensor) -> Tensor:
        scaled = _run(self.preprocess, Image.fromarray(image.permute(1, 2, 0).numpy()))
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (self.mean, self.std))
        return (255 * (scaled * std + mean)).round_().clamp_(0, 255).byte()


def _run(preprocess: Preprocess, picture: Image.Image) -> Tensor:
    expected = "preprocess must take a PIL image and return a (3, H, W) tensor"
    try:
        output = preprocess(picture)
        pixels = torch.as_tensor(
            output["pixel_values"][0] if isinstance(output, Mapping) else output
        )
    except (TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{expected}, but: {error}") from error
    if pixels.ndim != 3 or len(pixels) != 3:
        raise InputError(f"{expected}, but it returns the shape {tuple(pixels.shape)}.")
    return pixels.float()
