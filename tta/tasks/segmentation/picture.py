"""A mask in colours over its image."""

from collections import Counter
from collections.abc import Sequence

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from tta.data.samples import IGNORE
from tta.tasks.pictures import PANEL_WIDTH, Colour, blank_panel

CITYSCAPES_COLOURS = (
    "804080 f423e8 464646 66669c be9999 999999 faaa1e dcdc00 6b8e23 98fb98 4682b4 dc143c ff0000 "
    "00008e 000046 003c64 005064 0000e6 770b20"
)
PALETTE = [tuple(bytes.fromhex(code)) for code in CITYSCAPES_COLOURS.split()]


def colour_of(index: int) -> Colour:
    return (0, 0, 0) if index == IGNORE else PALETTE[index % len(PALETTE)]


def mask_panel(image: Tensor, mask: Tensor) -> Image.Image:
    picture = blank_panel(image)
    overlay = Image.fromarray(mask.to(torch.uint8).numpy())
    overlay.putpalette([value for index in range(IGNORE + 1) for value in colour_of(index)])
    overlay = overlay.resize(picture.size, Image.Resampling.NEAREST)
    return Image.blend(picture, overlay.convert("RGB"), 0.65)


def draw_legend(
    draw: ImageDraw.ImageDraw, corner: tuple[int, int], mask: Tensor, classes: Sequence[str]
) -> None:
    """The colours of as many of the mask's largest classes as fit."""
    font, used = ImageFont.load_default(13), 0.0
    sampled = mask[::4, ::4]
    for index, _ in Counter(sampled[sampled != IGNORE].tolist()).most_common():
        width = 22 + font.getlength(classes[index])
        if used + width > PANEL_WIDTH:
            return
        left, top = corner[0] + used, corner[1]
        draw.rectangle((left, top + 2, left + 11, top + 13), colour_of(index))
        draw.text((left + 14, top), classes[index], "black", font)
        used += width
