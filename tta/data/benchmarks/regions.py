"""Boxes around the regions of a mask, as xyxy in pixels."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from tta.data.samples import Boxes, Size

Box = tuple[int, int, int, int]
SMALLEST_BOX = (6 / 480, 16 / 360)  # 6x16 pixels in CamVid's 480x360 release.


def box_of(extent: tuple[slice, slice]) -> Box:
    rows, columns = extent
    return columns.start, rows.start, columns.stop, rows.stop


def region_boxes(pixels: np.ndarray) -> list[Box]:
    """One box for each 8-connected region of a boolean mask."""
    regions, _ = ndimage.label(pixels, np.ones((3, 3)))
    return [box_of(extent) for extent in ndimage.find_objects(regions)]


def mask_boxes(mask: np.ndarray, classes: Iterable[Sequence[int]], size: Size) -> Boxes:
    """Each class is some of the mask's values. Objects that touch merge, and tiny ones go."""
    min_width, min_height = (round(a * b) for a, b in zip(SMALLEST_BOX, size, strict=True))
    objects = []
    for label, values in enumerate(classes):
        for box in region_boxes(np.isin(mask, values)):
            if box[2] - box[0] >= min_width and box[3] - box[1] >= min_height:
                objects.append((box, label, False))
    return Boxes.labelled(objects, size)
