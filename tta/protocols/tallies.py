"""What each task remembers of scored images. Tallies add up, so any set of images has a score."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from tta.data.samples import Benchmark, Boxes, Category, Size
from tta.metrics.accuracy import accuracy
from tta.metrics.boxes import Record, average_precision, coco_records
from tta.metrics.calibration import (
    MIN_SCORE,
    are_correct,
    are_ignored,
    confidence_bins,
    detection_ece,
)
from tta.metrics.masks import confusion, intersection_over_union
from tta.protocols.classes import distinct_names


def names_of(benchmark: Benchmark) -> tuple[str, ...]:
    """The keys of the scores for each class."""
    return distinct_names(tuple(benchmark.classes))


@dataclass(kw_only=True)
class Tally:
    bins: Any = 0  # Of confidence, once an image with confidences is added.

    def __iadd__(self, other: Self) -> Self:
        for name, value in vars(other).items():
            vars(self)[name] += value
        return self

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        raise NotImplementedError


@dataclass
class ClassTally(Tally):
    seen: Counter[int] = field(default_factory=Counter)
    hits: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, found: Category, truth: Category, number: int, size: Size, classes: int) -> Self:
        right = found.index == truth.index
        bins = confidence_bins(np.array([found.score]), np.array([right]))
        return cls(Counter([truth.index]), Counter({truth.index: int(right)}), bins=bins)

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        return accuracy(self.seen, self.hits, names_of(benchmark))


@dataclass
class BoxTally(Tally):
    truth: list[Record] = field(default_factory=list)
    found: list[Record] = field(default_factory=list)
    outcomes: list[tuple[Tensor, Tensor, Tensor]] = field(default_factory=list)

    @classmethod
    def of(cls, found: Boxes, truth: Boxes, number: int, size: Size, classes: int) -> Self:
        frame = size, number, range(classes)
        judged = found[~are_ignored(found, truth)]
        outcome = judged.scores, judged.labels, are_correct(judged, truth)
        shown = judged.scores >= MIN_SCORE
        bins = confidence_bins(judged.scores[shown].numpy(), outcome[2][shown].numpy())
        return cls(coco_records(truth, *frame), coco_records(found, *frame), [outcome], bins=bins)

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        outcomes = (torch.cat(column).numpy() for column in zip(*self.outcomes, strict=True))
        scores = average_precision(self.truth, self.found, dict(enumerate(names_of(benchmark))))
        return scores | {"dece": detection_ece(*outcomes)}


@dataclass
class MaskTally(Tally):
    counts: Any = 0  # A confusion matrix, once an image is added.

    @classmethod
    def of(cls, found: Tensor, truth: Tensor, number: int, size: Size, classes: int) -> Self:
        return cls(confusion(truth, found, classes))

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        return intersection_over_union(self.counts, names_of(benchmark), benchmark.subsets)


TALLIES: dict[str, Any] = {
    "classification": ClassTally,
    "detection": BoxTally,
    "segmentation": MaskTally,
}
