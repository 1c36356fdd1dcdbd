"""The pictures of a run and of a dataset."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from tta.tasks.base import Task
from tta.tasks.pictures import GAP, LINE, PANEL_WIDTH, Example
from tta.utils.files import atomic


def draw_comparison(
    path: Path,
    task: Task[Any],
    examples: Sequence[Example],
    titles: Sequence[str],
    classes: Sequence[str],
) -> None:
    with atomic(path) as scratch:
        task.comparison(examples, titles, classes).save(scratch, compress_level=1)


def draw_labels(
    path: Path, task: Task[Any], parts: Mapping[str, tuple[Sequence[Any], Sequence[str]]]
) -> None:
    """A line of `(name, image, label)` examples for each part of a dataset, with its classes."""
    height, font = PANEL_WIDTH * 3 // 4, ImageFont.load_default(14)
    columns = max(len(examples) for examples, _ in parts.values())
    step = height + 3 * LINE + GAP
    sheet = Image.new("RGB", (columns * (PANEL_WIDTH + GAP) + GAP, len(parts) * step), "white")
    draw = ImageDraw.Draw(sheet)
    for line, (part, (examples, classes)) in enumerate(parts.items()):
        for column, (name, image, label) in enumerate(examples):
            left, top = GAP + column * (PANEL_WIDTH + GAP), GAP + line * step
            draw.text((left, top), f"{part}: {name[-56:]}", "black", font)
            picture = task.panel(image, label, label, classes)
            picture.thumbnail((PANEL_WIDTH, height))
            sheet.paste(picture, (left, top + LINE))
            task.draw_legend(draw, (left, top + LINE + picture.height + 2), label, classes)
    with atomic(path) as scratch:
        sheet.save(scratch, compress_level=1)
