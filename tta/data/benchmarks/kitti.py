"""KITTI's 2D object labels (Geiger et al., 2012), of which only cars are scored."""

from pathlib import Path

from tta.data.formats.objects import checked_boxes, number
from tta.data.names import ClassIndex
from tta.data.samples import Boxes, Size
from tta.utils.errors import InputError
from tta.utils.files import MAX_IMAGE_LABEL_BYTES, read_text

FIELDS = 15
# A car that is found in a van or in a DontCare region is neither right nor wrong.
TYPES = ClassIndex(
    ["Car", "Van", "DontCare"], ["Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc"]
)


def read_kitti(path: Path, size: Size) -> Boxes:
    objects = []
    for line_number, line in enumerate(read_text(path, MAX_IMAGE_LABEL_BYTES).splitlines(), 1):
        where, fields = f"{path}, line {line_number},", line.split()
        if not fields:
            continue
        if len(fields) != FIELDS:
            raise InputError(f"{where} has {len(fields)} fields, and KITTI's labels have {FIELDS}.")
        if (kind := TYPES.require(fields[0], where)) >= 0:
            objects.append(([number(text, "its box", where) for text in fields[4:8]], 0, kind > 0))
    return checked_boxes(objects, size, path)
