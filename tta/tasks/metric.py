"""What a task remembers of scored images."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from tta.data.samples import Benchmark, Size

DIAGRAM_BINS = 10


@dataclass(kw_only=True)
class Metric:
    """Metrics add up field by field, so that any set of images has a score."""

    bins: Any = 0  # Of confidence, once an image with confidences is added.

    @classmethod
    def of(cls, prediction: Any, target: Any, image_id: int, size: Size, classes: int) -> Self:
        """Of one image."""
        raise NotImplementedError

    def __iadd__(self, other: Self) -> Self:
        for field in fields(self):
            total = getattr(self, field.name)
            total += getattr(other, field.name)
            setattr(self, field.name, total)
        return self

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        """In percent."""
        raise NotImplementedError


def confidence_bins(scores: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """`(3, DIAGRAM_BINS)`: counts, summed scores and hits. They add up over images."""
    scores = np.nan_to_num(scores)
    bins = np.minimum((scores * DIAGRAM_BINS).astype(int), DIAGRAM_BINS - 1)
    sums = [np.bincount(bins, weights, DIAGRAM_BINS) for weights in (None, scores, correct)]
    return np.stack(sums).astype(float)


def reliability(bins: np.ndarray | int) -> list[list[float]]:
    """The count, mean score and share correct of each bin that is not empty."""
    if not np.any(bins):
        return []
    columns = np.reshape(bins, (3, -1)).T.tolist()
    return [[count, total / count, hits / count] for count, total, hits in columns if count]
