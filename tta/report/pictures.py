"""The run's picture: the same images before and after adaptation, and their labels."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from tta.data.samples import IGNORE, Boxes, Category, Label
from tta.files import atomic
from tta.metrics.calibration import MIN_SCORE, are_correct

PANEL_WIDTH = 512
TILE, COLUMNS, LINE = 176, 6, 17
TEXT_COLOURS = {True: "#007a3d", False: "#d01c10"}
GAP = 6
HEADER = 34
CORRECT, WRONG, LABELLED = "#00d26a", "#ff3b30", "#ffd60a"
PALETTE = bytes.fromhex(
    "804080 f423e8 464646 66669c be9999 999999 faaa1e dcdc00 6b8e23 98fb98 4682b4 dc143c ff0000"
    "00008e 000046 003c64 005064 0000e6 770b20"
)  # Cityscapes' colours; other datasets take them in order.


def _panel(image: Tensor, label: Label, truth: Label, classes: Sequence[str]) -> Image.Image:
    size = (PANEL_WIDTH, round(PANEL_WIDTH * image.shape[1] / image.shape[2]))
    panel = Image.fromarray(image.permute(1, 2, 0).numpy()).resize(size, Image.Resampling.BICUBIC)
    if isinstance(label, Tensor):
        mask = Image.fromarray(label.to(torch.uint8).numpy())
        mask.putpalette((PALETTE * IGNORE)[: 3 * IGNORE] + bytes(3))
        return Image.blend(panel, mask.resize(size, Image.Resampling.NEAREST).convert("RGB"), 0.65)
    assert isinstance(label, Boxes) and isinstance(truth, Boxes)
    draw, font = ImageDraw.Draw(panel), ImageFont.load_default(11)
    shown = label[(label.scores >= MIN_SCORE) & ~label.crowd]
    columns = shown.pixels(size).tolist(), shown.labels.tolist(), are_correct(shown, truth).tolist()
    for box, index, correct in zip(*columns, strict=True):
        colour = LABELLED if label is truth else CORRECT if correct else WRONG
        draw.rectangle(box, outline=colour, width=2)
        if box[2] - box[0] >= font.getlength(classes[index]):
            corner = (box[0] + 3, box[1] + 1)
            draw.text(corner, classes[index], colour, font, stroke_width=1, stroke_fill="black")
    return panel


def draw_comparison(
    path: Path,
    examples: Sequence[tuple[Tensor, Label, Label, Label]],
    titles: Sequence[str],
    classes: Sequence[str],
) -> None:
    """A line for each `(image, before, after, truth)`. Correct boxes are green, wrong ones red."""
    draw = _classes_sheet if isinstance(examples[0][1], Category) else _panels_sheet
    with atomic(path) as scratch:
        draw(examples, titles, classes).save(scratch)


def _classes_sheet(examples: Sequence[Any], titles: Sequence[str], classes: Sequence[str]) -> Any:
    """A grid of images, each above its class before and after, and its label."""
    width, height = TILE + GAP, TILE + 3 * LINE + 2 * GAP
    size = (COLUMNS * width + GAP, HEADER + math.ceil(len(examples) / COLUMNS) * height)
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    draw.text((GAP, GAP), "     ".join(titles[:2]), "black", ImageFont.load_default(20))
    for number, (image, *labels) in enumerate(examples):
        left, top = GAP + number % COLUMNS * width, HEADER + number // COLUMNS * height
        sheet.paste(
            Image.fromarray(image.permute(1, 2, 0).numpy()).resize((TILE, TILE)), (left, top)
        )
        for line, (title, label) in enumerate(
            zip(("before", "after", "label"), labels, strict=True)
        ):
            name = classes[label.index] if label.index >= 0 else "(another)"
            colour = "black" if line == 2 else TEXT_COLOURS[label.index == labels[-1].index]
            draw.text((left, top + TILE + 2 + line * LINE), f"{title}: {name[:16]}", colour, font)
    return sheet


def _panels_sheet(examples: Sequence[Any], titles: Sequence[str], classes: Sequence[str]) -> Any:
    lines = [
        [_panel(image, label, labels[-1], classes) for label in labels]
        for image, *labels in examples
    ]
    height = HEADER + sum(line[0].height + GAP for line in lines)
    sheet = Image.new("RGB", (len(titles) * (PANEL_WIDTH + GAP) + GAP, height), "white")
    for column, title in enumerate(titles):
        left, top = GAP + column * (PANEL_WIDTH + GAP), HEADER
        ImageDraw.Draw(sheet).text((left, GAP), title, "black", ImageFont.load_default(20))
        for line in lines:
            sheet.paste(line[column], (left, top))
            top += line[column].height + GAP
    return sheet
