"""Turning the objects that a label file lists into checked boxes."""

import math
from collections.abc import Sequence
from pathlib import Path

from tta.data.samples import Boxes, Size
from tta.utils.errors import InputError

Object = tuple[Sequence[float], int, bool]  # xyxy in pixels, class index, and crowd.


def number(text: str, what: str, where: Path | str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"{where} has {text!r} in {what}. Put a number such as 12.5 there.")


def check_box(box: Sequence[float], size: Size, where: Path | str) -> None:
    left, top, right, bottom = box
    if not math.isfinite(left + top + right + bottom):
        raise InputError(f"{where} has a box with a value that is no number. Correct it.")
    if right < left or bottom < top:
        raise InputError(f"{where} has a box that ends before it starts. Correct it.")
    if left > size[0] or top > size[1] or right < 0 or bottom < 0:
        raise InputError(
            f"{where} has a box at ({left:g}, {top:g}), outside the {size[0]}x{size[1]} image. "
            "Use images and labels from the same copy of the dataset."
        )


def checked_boxes(objects: Sequence[Object], size: Size, where: Path | str) -> Boxes:
    """Boxes that cross the border are clipped. Objects of class -1 are left out."""
    for box, _, _ in objects:
        check_box(box, size, where)
    return Boxes.labelled([item for item in objects if item[1] >= 0], size)
