"""Intersection over union, from one confusion matrix over all images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from torch import Tensor

from tta.data.samples import IGNORE, Benchmark, Size
from tta.tasks.class_mapping import names_of
from tta.tasks.metric import Metric


@dataclass
class MeanIoU(Metric):
    counts: Any = 0  # A confusion matrix, once an image is added.

    @classmethod
    def of(
        cls, prediction: Tensor, target: Tensor, image_id: int, size: Size, classes: int
    ) -> Self:
        return cls(confusion(target, prediction, classes))

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        return intersection_over_union(self.counts, names_of(benchmark), benchmark.subsets)


def confusion(target: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """Pixel counts, with labels by row. A last column holds predictions outside the classes."""
    cells = target.int() * (classes + 1) + predicted.clamp(max=classes)
    counts = cells.flatten().bincount(minlength=(IGNORE + 1) * (classes + 1))
    return counts.view(-1, classes + 1)[:classes]


def hits_and_unions(counts: Tensor) -> tuple[Tensor, Tensor]:
    hits = counts.diagonal()
    return hits, counts.sum(1) + counts.sum(0)[:-1] - hits


def intersection_over_union(
    counts: Tensor, classes: Sequence[str], subsets: Mapping[str, Sequence[str]] | None = None
) -> dict[str, Any]:
    """A class that is neither labelled nor predicted has no score, and is left out of the means.

    Each of `subsets` is a further mean, over some classes of the same confusion matrix.
    """
    hits, unions = hits_and_unions(counts)
    columns = zip(classes, hits.tolist(), unions.tolist(), strict=True)
    iou = {name: 100 * hit / union for name, hit, union in columns if union}
    means = {
        key: fmean([iou[name] for name in names if name in iou] or [0])
        for key, names in {"miou": classes, **(subsets or {})}.items()
    }
    return means | {"iou_per_class": iou}
