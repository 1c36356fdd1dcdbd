"""Turning an image file into pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from tta.data.samples import Size
from tta.errors import InputError

MAX_PIXELS = 160_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """An image file with only its header read. Faults in decoding it are put into words."""
    too_large = InputError(f"{path} has more than {MAX_PIXELS:,} pixels. Reduce or tile it.")
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it is rotated.
        with path.open("rb") as stream, Image.open(stream, formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            yield file
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path} is no {', '.join(FORMATS)} image. Convert or remove it."
        ) from error
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError) as error:  # Pillow raises each for broken files.
        raise InputError(f"Cannot decode {path}: {error}. Replace or remove the file.") from error


def read_image(path: Path) -> Tensor:
    """`(3, H, W)` uint8 RGB, upright."""
    with opened(path) as image:
        return pixels_of(image, path)


def pixels_of(image: Image.Image, name: Path | str) -> Tensor:
    """The image is turned upright in place."""
    _require_photograph(image, name)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # Pillow would clip these values, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


def verify_image(path: Path) -> None:
    """Raise what `read_image` would, in a fraction of its time."""
    with opened(path) as image:
        _require_photograph(image, path)
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()


def _require_photograph(image: Image.Image, path: Path | str) -> None:
    if image.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit values of unknown range. Save it with 8 or 16 bits.")


def read_size(path: Path) -> Size:
    """The size of the upright image, from the file's header."""
    with opened(path) as image:
        # A PNG's getexif() would decode the pixels, to look for tags behind them.
        is_turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size[::-1] if is_turned and image.format != "TIFF" else image.size
