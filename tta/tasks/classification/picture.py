"""A grid of images, each above its class before and after, and its label."""

import math
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from tta.data.samples import Category
from tta.tasks.classification.words import in_words
from tta.tasks.pictures import GAP, HEADER, LINE, Example, to_pil

TILE, COLUMNS = 176, 6
CORRECT, WRONG = "#007a3d", "#d01c10"


def classes_sheet(
    examples: Sequence[Example], titles: Sequence[str], classes: Sequence[str]
) -> Image.Image:
    width, height = TILE + GAP, TILE + len(titles) * LINE + 2 * GAP
    size = (COLUMNS * width + GAP, HEADER + math.ceil(len(examples) / COLUMNS) * height)
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    draw.text((GAP, GAP), "     ".join(titles[:2]), "black", ImageFont.load_default(20))
    for number, example in enumerate(examples):
        left, top = GAP + number % COLUMNS * width, HEADER + number // COLUMNS * height
        sheet.paste(to_pil(example.image).resize((TILE, TILE)), (left, top))
        captions = zip(("before", "after", "label"), example.labels(), strict=False)
        for line, (title, label) in enumerate(captions):
            colour = "black"
            if title != "label" and example.target is not None:
                colour = CORRECT if label.index == example.target.index else WRONG
            text = _shortened(f"{title}: {class_name(label, classes)}", font, TILE)
            draw.text((left, top + TILE + 2 + line * LINE), text, colour, font)
    return sheet


def class_name(label: Category, classes: Sequence[str]) -> str:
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
