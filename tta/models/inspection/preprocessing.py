"""A user's or a library's own preprocessing, split into resizing and scaling.

Methods augment uint8 images, so the scaling has to come last and apart.
"""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from tta.data.images import Resolution, size_of
from tta.data.samples import Size
from tta.models.adapter import Colours
from tta.utils.errors import InputError

Preprocess = Callable[[Image.Image], Any]  # Gives a `(channels, H, W)` tensor, or `pixel_values`.
GREYS = (0, 51, 255)


@dataclass(frozen=True, kw_only=True)
class Preprocessed(Resolution):
    """What `preprocess` makes of an image, with its scaling undone."""

    preprocess: Preprocess = field(repr=False)
    mode: str  # Of the PIL images that it takes.
    colours: Colours  # Of the tensors that it gives.
    mean: list[float]
    std: list[float]
    fixed_size: Size | None  # Set if every image comes out the same size.
    is_whole: bool  # Whether nothing is cropped or padded.
    digest: str  # Tells two kinds of resizing apart, for caches.

    @classmethod
    def of(cls, preprocess: Preprocess) -> "Preprocessed":
        """It gets RGB images, or grey ones if it takes only those."""
        try:
            return cls._measured(preprocess, "RGB")
        except InputError:
            with suppress(InputError):
                return cls._measured(preprocess, "L")
            raise

    @classmethod
    def _measured(cls, preprocess: Preprocess, mode: str) -> "Preprocessed":
        """Find the scaling from what becomes of plain images."""

        def run(colour: tuple[int, ...], size: Size = (400, 300)) -> Tensor:
            return _run(preprocess, Image.new("RGB", size, colour).convert(mode))

        plain = [run((grey,) * 3) for grey in GREYS]
        black, grey, white = map(_centre, plain)
        share = (grey - black) / (white - black)
        if not ((share - GREYS[1] / 255).abs() < 0.01).all():
            raise InputError(
                "preprocess must scale all images alike, as Normalize does. This one depends on "
                "the image, or is not linear."
            )
        red = (_centre(run((255, 0, 0))) - black) / (white - black)
        colours: Colours = "grey" if len(red) == 1 else "bgr" if red[2] - red[0] > 0.9 else "rgb"
        size, upright = size_of(plain[0]), size_of(run((0, 0, 0), (320, 480)))
        ramp = (torch.linspace(0, 127, 300)[:, None] + torch.linspace(0, 128, 400)).byte()
        seen = _run(preprocess, Image.fromarray(ramp.numpy()).convert(mode))
        corners = torch.stack([seen[:, 0, 0] - black, seen[:, -1, -1] - white]) / (white - black)
        if colours == "bgr":
            black, white = black.flip(0), white.flip(0)
        return cls(
            size,
            preprocess=preprocess,
            mode=mode,
            colours=colours,
            mean=(black / (black - white)).tolist(),
            std=(1 / (white - black)).tolist(),
            fixed_size=size if size == upright else None,
            is_whole=bool(corners.abs().max() < 0.03),
            digest=hashlib.sha256(seen.numpy().tobytes()).hexdigest()[:16],
        )

    def with_channels(self, channels: int) -> "Preprocessed":
        """For a network with this many. Most preprocessing gives as many channels as it gets."""
        if len(self.mean) == channels:
            return self
        with suppress(InputError):
            if len((grey := self._measured(self.preprocess, "L")).mean) == channels:
                return grey
        raise InputError(
            f"The model takes {channels}-channel images, but its preprocessing gives "
            f"{len(self.mean)}-channel ones. Pass a preprocess=, or save an image processor, with "
            "one mean and deviation for each of the model's channels."
        )

    def fit(self, original: Size) -> Size:
        return self.fixed_size or size_of(_run(self.preprocess, Image.new(self.mode, original)))

    def apply(self, image: Tensor) -> Tensor:
        picture = Image.fromarray(image.permute(1, 2, 0).numpy())
        scaled = _run(self.preprocess, picture.convert(self.mode))
        scaled = scaled.flip(0) if self.colours == "bgr" else scaled
        mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        pixels = (255 * (scaled * std + mean)).round_().clamp_(0, 255).byte()
        return pixels.repeat(3, 1, 1) if self.colours == "grey" else pixels


def _centre(pixels: Tensor) -> Tensor:
    return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]


def _run(preprocess: Preprocess, picture: Image.Image) -> Tensor:
    expected = "preprocess must take a PIL image and return a (3, H, W) or (1, H, W) tensor"
    try:
        output = preprocess(picture)
        pixels = torch.as_tensor(
            output["pixel_values"][0] if isinstance(output, Mapping) else output
        )
    except (TypeError, AttributeError, RuntimeError, ValueError, LookupError) as error:
        raise InputError(f"{expected}, but: {error}") from error
    if pixels.ndim != 3 or len(pixels) not in (1, 3):
        raise InputError(f"{expected}, but it returns the shape {tuple(pixels.shape)}.")
    return pixels.float()
