"""Intersection over union, from one confusion matrix over all images."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from torch import Tensor

from tta.data.samples import IGNORE


def confusion(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """Pixel counts, truth by row. A last column holds predictions outside the classes."""
    cells = truth.int() * (classes + 1) + predicted.clamp(max=classes)
    counts = cells.flatten().bincount(minlength=(IGNORE + 1) * (classes + 1))
    return counts.view(-1, classes + 1)[:classes]


def intersection_over_union(
    counts: Tensor, classes: Sequence[str], subsets: Mapping[str, Sequence[str]] | None = None
) -> dict[str, Any]:
    """A class that is neither labelled nor predicted has no score, and is left out of the means.

    Each of `subsets` is a further mean, over some classes of the same confusion matrix.
    """
    hits = counts.diagonal()
    unions = counts.sum(1) + counts.sum(0)[:-1] - hits
    columns = zip(classes, hits.tolist(), unions.tolist(), strict=True)
    iou = {name: 100 * hit / union for name, hit, union in columns if union}
    means = {
        key: fmean([iou[name] for name in names if name in iou] or [0])
        for key, names in {"miou": classes, **(subsets or {})}.items()
    }
    return means | {"iou_per_class": iou}
