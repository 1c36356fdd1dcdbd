"""Intersection over union, from one confusion matrix over all images."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tta.data.samples import IGNORE


def confusion(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """Pixel counts, truth by row. A last column holds predictions outside the classes."""
    cells = truth.int() * (classes + 1) + predicted.clamp(max=classes)
    counts = cells.flatten().bincount(minlength=(IGNORE + 1) * (classes + 1))
    return counts.view(-1, classes + 1)[:classes]


def intersection_over_union(counts: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """A class that is neither labelled nor predicted has no score, and is left out of the mean."""
    hits = counts.diagonal()
    unions = counts.sum(1) + counts.sum(0)[:-1] - hits
    columns = zip(classes, hits.tolist(), unions.tolist(), strict=True)
    iou = {name: 100 * hit / union for name, hit, union in columns if union}
    return {"miou": sum(iou.values()) / max(len(iou), 1), "iou_per_class": iou}
