"""Accuracy, overall and for each class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

import numpy as np

from tta.data.samples import Benchmark, Category, Size
from tta.tasks.class_mapping import names_of
from tta.tasks.metric import Metric, confidence_bins


@dataclass
class Accuracy(Metric):
    seen: Counter[int] = field(default_factory=Counter)
    hits: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(
        cls, prediction: Category, target: Category, image_id: int, size: Size, classes: int
    ) -> Self:
        is_correct = prediction.index == target.index
        bins = confidence_bins(np.array([prediction.score]), np.array([is_correct]))
        return cls(Counter([target.index]), Counter({target.index: int(is_correct)}), bins=bins)

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        return accuracy(self.seen, self.hits, names_of(benchmark))


def accuracy(seen: Counter[int], hits: Counter[int], classes: Sequence[str]) -> dict[str, Any]:
    """From counts by labelled class. A class with no image is left out of the mean."""
    per_class = {classes[index]: 100 * hits[index] / seen[index] for index in sorted(seen)}
    return {
        "accuracy": 100 * hits.total() / seen.total(),
        "mean_class_accuracy": fmean(per_class.values()),
        "accuracy_per_class": per_class,
    }
