"""YOLO label files: a line for each object, in fractions of the image."""

from collections.abc import Mapping
from pathlib import Path

from tta.data.names import ClassIndex
from tta.data.objects import checked_boxes, number
from tta.data.samples import Boxes, Size
from tta.errors import InputError, some
from tta.files import MAX_IMAGE_LABEL_BYTES, read_text

NAMES_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
OVERHANG = 0.5  # Coordinates may stray this far out of the image; beyond it they are pixels.


def find_names_file(labels: Path) -> Path | None:
    """Exports keep it among the label files, or up to two folders above them."""
    folders = [labels, *labels.absolute().parents[:2]]
    return next((f / name for f in folders for name in NAMES_FILES if (f / name).is_file()), None)


def read_yolo(path: Path, size: Size, classes: ClassIndex, ids: Mapping[int, str]) -> Boxes:
    """A line is `class x y width height` about the centre, or a class and a polygon's corners."""
    objects = []
    for line_number, line in enumerate(read_text(path, MAX_IMAGE_LABEL_BYTES).splitlines(), 1):
        where = f"{path}, line {line_number},"
        if not line.strip():
            continue
        label, *values = (number(text, "its numbers", where) for text in line.split())
        if len(values) < 4 or len(values) % 2:
            raise InputError(
                f"{where} has {len(values) + 1} numbers. Write: class x y width height."
            )
        if not label.is_integer() or int(label) not in ids:
            raise InputError(f"{where} has the class {label:g}, but the ids are {some(ids, 12)}.")
        if max(values) > 1 + OVERHANG:
            raise InputError(f"{where} seems to be in pixels. Divide by the image's size.")
        xs, ys = values[::2], values[1::2]
        box = [min(xs), min(ys), max(xs), max(ys)]
        if len(values) == 4:
            x, y, width, height = values
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        pixels = [value * side for value, side in zip(box, size * 2, strict=True)]
        objects.append((pixels, classes.require(ids[int(label)], where), False))
    return checked_boxes(objects, size, path)
