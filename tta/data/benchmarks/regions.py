"""Boxes around the regions of a mask, as xyxy in pixels."""

import numpy as np
from scipy import ndimage

Box = tuple[int, int, int, int]


def box_of(extent: tuple[slice, slice]) -> Box:
    rows, columns = extent
    return columns.start, rows.start, columns.stop, rows.stop


def region_boxes(pixels: np.ndarray) -> list[Box]:
    """One box for each 8-connected region of a boolean mask."""
    regions, _ = ndimage.label(pixels, np.ones((3, 3)))
    return [box_of(extent) for extent in ndimage.find_objects(regions)]
