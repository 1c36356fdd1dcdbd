"""Accuracy, overall and for each class."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any


def accuracy(seen: Counter[int], hits: Counter[int], classes: Sequence[str]) -> dict[str, Any]:
    """From counts by labelled class. A class with no image is left out of the mean."""
    per_class = {classes[index]: 100 * hits[index] / seen[index] for index in sorted(seen)}
    return {
        "accuracy": 100 * hits.total() / seen.total(),
        "mean_class_accuracy": fmean(per_class.values()),
        "accuracy_per_class": per_class,
    }
