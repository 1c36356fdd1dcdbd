"""The run's picture: the same images before and after adaptation, and their labels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torchvision.ops import nms

from tta.data.samples import IGNORE, Boxes, Category, Label
from tta.files import atomic
from tta.metrics.calibration import MIN_SCORE, are_correct, are_ignored
from tta.report.words import in_words

PANEL_WIDTH = 512
TILE, COLUMNS, LINE = 176, 6, 17
TEXT_COLOURS = {True: "#007a3d", False: "#d01c10"}
GAP = 6
HEADER = 34
CORRECT, WRONG, LABELLED, CROWD = "#00d26a", "#ff3b30", "#ffd60a", "#64d2ff"
PALETTE = bytes.fromhex(
    "804080 f423e8 464646 66669c be9999 999999 faaa1e dcdc00 6b8e23 98fb98 4682b4 dc143c ff0000"
    "00008e 000046 003c64 005064 0000e6 770b20"
)  # Cityscapes' colours; other datasets take them in order.
COLOURS = (PALETTE * IGNORE)[: 3 * IGNORE] + bytes(3)


def _dashed(draw: Any, box: Sequence[float], colour: str, width: int) -> None:
    """So that red is not the only sign of a wrong box."""
    left, top, right, bottom = map(round, box)
    for x in range(left, right, 9):
        for y in (top, bottom):
            draw.line((x, y, min(x + 5, right), y), colour, width)
    for y in range(top, bottom, 9):
        for x in (left, right):
            draw.line((x, y, x, min(y + 5, bottom)), colour, width)


def panel(image: Tensor, label: Label, truth: Label, classes: Sequence[str]) -> Image.Image:
    size = (PANEL_WIDTH, round(PANEL_WIDTH * image.shape[1] / image.shape[2]))
    picture = Image.fromarray(image.permute(1, 2, 0).numpy()).resize(size, Image.Resampling.BICUBIC)
    if isinstance(label, Tensor):
        mask = Image.fromarray(label.to(torch.uint8).numpy())
        mask.putpalette(COLOURS)
        return Image.blend(
            picture, mask.resize(size, Image.Resampling.NEAREST).convert("RGB"), 0.65
        )
    if isinstance(label, Category):
        return picture
    assert isinstance(label, Boxes) and isinstance(truth, Boxes)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(11)
    for box in label[label.crowd].pixels(size).tolist():
        draw.rectangle(box, outline=CROWD)
    shown = label[(label.scores >= MIN_SCORE) & ~label.crowd & ~are_ignored(label, truth)]
    columns = shown.scores, shown.pixels(size), shown.labels, are_correct(shown, truth)
    names: list[tuple[tuple[float, float], str, str]] = []
    for _, box, index, correct in sorted(zip(*(c.tolist() for c in columns), strict=True)):
        colour = LABELLED if label is truth else CORRECT if correct else WRONG
        if colour == WRONG:
            _dashed(draw, box, colour, 2)
        else:
            draw.rectangle(box, outline=colour, width=2)
        if box[2] - box[0] >= font.getlength(classes[index]):
            names.insert(0, ((box[0] + 3, box[1] + 1), classes[index], colour))
    places = torch.tensor([draw.textbbox(corner, name, font) for corner, name, _ in names])
    # Of names that would overlap, only that of the surest box is written.
    for kept in nms(places.view(-1, 4).float(), -torch.arange(len(names)).float(), 0):
        corner, name, colour = names[kept]
        draw.text(corner, name, colour, font, stroke_width=1, stroke_fill="black")
    return picture


def draw_labels(path: Path, parts: Mapping[str, tuple[Sequence[Any], Sequence[str]]]) -> None:
    """A line of `(name, image, label)` examples for each part of a dataset, with its classes."""
    height, font = PANEL_WIDTH * 3 // 4, ImageFont.load_default(14)
    columns, step = max(len(examples) for examples, _ in parts.values()), height + 3 * LINE + GAP
    sheet = Image.new("RGB", (columns * (PANEL_WIDTH + GAP) + GAP, len(parts) * step), "white")
    draw = ImageDraw.Draw(sheet)
    for line, (part, (examples, classes)) in enumerate(parts.items()):
        for column, (name, image, label) in enumerate(examples):
            left, top = GAP + column * (PANEL_WIDTH + GAP), GAP + line * step
            draw.text((left, top), f"{part}: {name[-56:]}", "black", font)
            picture = panel(image, label, label, classes)
            picture.thumbnail((PANEL_WIDTH, height))
            sheet.paste(picture, (left, top + LINE))
            top += LINE + picture.height + 2
            _legend(draw, (left, top), label, classes)
    with atomic(path) as scratch:
        sheet.save(scratch)


def _legend(draw: Any, corner: tuple[int, int], label: Label, classes: Sequence[str]) -> None:
    """An image's class, or the colours of as many of a mask's largest classes as fit."""
    font, x = ImageFont.load_default(13), 0.0
    if isinstance(label, Category):
        draw.text(corner, _name(label, classes), "black", font)
    if not isinstance(label, Tensor):
        return
    for index, _ in Counter(label[::4, ::4][label[::4, ::4] != IGNORE].tolist()).most_common():
        if (width := 22 + font.getlength(classes[index])) + x > PANEL_WIDTH:
            return
        left, top = corner[0] + x, corner[1]
        draw.rectangle(
            (left, top + 2, left + 11, top + 13), tuple(COLOURS[3 * index : 3 * index + 3])
        )
        draw.text((left + 14, top), classes[index], "black", font)
        x += width


def draw_comparison(
    path: Path,
    examples: Sequence[Sequence[Any]],
    titles: Sequence[str],
    classes: Sequence[str],
) -> None:
    """A line for each `(image, before, after, truth)`. Correct boxes are green, wrong ones red.

    Without a truth, nothing is marked as right or wrong.
    """
    draw = _classes_sheet if isinstance(examples[0][1], Category) else _panels_sheet
    with atomic(path) as scratch:
        draw(examples, titles, classes).save(scratch)


def _classes_sheet(examples: Sequence[Any], titles: Sequence[str], classes: Sequence[str]) -> Any:
    """A grid of images, each above its class before and after, and its label."""
    width, height = TILE + GAP, TILE + len(titles) * LINE + 2 * GAP
    size = (COLUMNS * width + GAP, HEADER + math.ceil(len(examples) / COLUMNS) * height)
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    draw.text((GAP, GAP), "     ".join(titles[:2]), "black", ImageFont.load_default(20))
    for number, (image, *labels) in enumerate(examples):
        left, top = GAP + number % COLUMNS * width, HEADER + number // COLUMNS * height
        sheet.paste(
            Image.fromarray(image.permute(1, 2, 0).numpy()).resize((TILE, TILE)), (left, top)
        )
        captions = zip(("before", "after", "label"), labels, strict=False)
        for line, (title, label) in enumerate(captions):
            text = _shortened(f"{title}: {_name(label, classes)}", font, TILE)
            is_judged = line < 2 and len(labels) == 3
            colour = "black" if not is_judged else TEXT_COLOURS[label.index == labels[-1].index]
            draw.text((left, top + TILE + 2 + line * LINE), text, colour, font)
    return sheet


def _name(label: Category, classes: Sequence[str]) -> str:
    """A details.json of format 1 has no name for a prediction that the dataset lacks."""
    if label.name:
        return label.name
    return in_words(classes[label.index]) if label.index >= 0 else "(not recorded)"


def _shortened(text: str, font: Any, width: int) -> str:
    if font.getlength(text) <= width:
        return text
    while font.getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."


def _panels_sheet(examples: Sequence[Any], titles: Sequence[str], classes: Sequence[str]) -> Any:
    lines = [
        [panel(image, label, labels[2] if labels[2:] else label, classes) for label in labels]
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
