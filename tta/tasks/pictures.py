"""What the tasks' pictures share."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

PANEL_WIDTH = 512
GAP, HEADER, LINE = 6, 34, 17
Colour = tuple[int, ...]


class Example(NamedTuple):
    image: Tensor
    before: Any
    after: Any
    target: Any = None  # Without one, nothing is marked as right or wrong.

    def labels(self) -> list[Any]:
        return [self.before, self.after] + ([] if self.target is None else [self.target])


def to_pil(image: Tensor) -> Image.Image:
    return Image.fromarray(image.permute(1, 2, 0).numpy())


def blank_panel(image: Tensor) -> Image.Image:
    size = (PANEL_WIDTH, round(PANEL_WIDTH * image.shape[1] / image.shape[2]))
    return to_pil(image).resize(size, Image.Resampling.BICUBIC)


def panels_sheet(lines: Sequence[Sequence[Image.Image]], titles: Sequence[str]) -> Image.Image:
    height = HEADER + sum(line[0].height + GAP for line in lines)
    sheet = Image.new("RGB", (len(titles) * (PANEL_WIDTH + GAP) + GAP, height), "white")
    for column, title in enumerate(titles):
        left, top = GAP + column * (PANEL_WIDTH + GAP), HEADER
        ImageDraw.Draw(sheet).text((left, GAP), title, "black", ImageFont.load_default(20))
        for line in lines:
            sheet.paste(line[column], (left, top))
            top += line[column].height + GAP
    return sheet


def to_base64(picture: Image.Image, file_format: str) -> str:
    content = io.BytesIO()
    picture.save(content, file_format, quality=92)
    return base64.b64encode(content.getvalue()).decode()


def from_base64(text: str) -> Tensor:
    with Image.open(io.BytesIO(base64.b64decode(text)), formats=["JPEG", "PNG"]) as picture:
        return torch.from_numpy(np.array(picture))
