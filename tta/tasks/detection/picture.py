"""Boxes on their image: green if correct, red and dashed if not, and yellow as labels."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torchvision.ops import nms

from tta.data.samples import Boxes
from tta.tasks.detection.calibration import MIN_SCORE, are_correct, are_ignored
from tta.tasks.pictures import blank_panel

CORRECT, WRONG, LABELLED, CROWD = "#00d26a", "#ff3b30", "#ffd60a", "#64d2ff"


def boxes_panel(image: Tensor, boxes: Boxes, target: Boxes, classes: Sequence[str]) -> Image.Image:
    picture = blank_panel(image)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(11)
    for box in boxes[boxes.crowd].pixels(picture.size).tolist():
        draw.rectangle(box, outline=CROWD)
    shown = boxes[(boxes.scores >= MIN_SCORE) & ~boxes.crowd & ~are_ignored(boxes, target)]
    columns = shown.scores, shown.pixels(picture.size), shown.labels, are_correct(shown, target)
    names: list[tuple[tuple[float, float], str, str]] = []  # The most confident first.
    for _, box, index, is_correct in sorted(zip(*(c.tolist() for c in columns), strict=True)):
        colour = CORRECT if is_correct else WRONG
        if boxes is target:
            colour = LABELLED
        if colour == WRONG:
            _dashed(draw, box, colour, 2)
        else:
            draw.rectangle(box, outline=colour, width=2)
        if box[2] - box[0] >= font.getlength(classes[index]):
            names.insert(0, ((box[0] + 3, box[1] + 1), classes[index], colour))
    places = torch.tensor([draw.textbbox(corner, name, font) for corner, name, _ in names])
    # Of names that would overlap, only the first is written.
    for kept in nms(places.view(-1, 4).float(), -torch.arange(len(names)).float(), 0):
        corner, name, colour = names[kept]
        draw.text(corner, name, colour, font, stroke_width=1, stroke_fill="black")
    return picture


def _dashed(draw: Any, box: Sequence[float], colour: str, width: int) -> None:
    """So that red is not the only sign of a wrong box."""
    left, top, right, bottom = map(round, box)
    for x in range(left, right, 9):
        for y in (top, bottom):
            draw.line((x, y, min(x + 5, right), y), colour, width)
    for y in range(top, bottom, 9):
        for x in (left, right):
            draw.line((x, y, x, min(y + 5, bottom)), colour, width)
