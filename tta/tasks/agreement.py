"""How far predictions on two views of the same images agree. The guard judges a model by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

CONFIDENT = 0.5


@dataclass(frozen=True)
class Agreement:
    """A model's predictions on images, and on an augmented view of each in the same frame."""

    original: Sequence[Any]
    augmented: Sequence[Any]

    def diversity(self) -> float:
        """The effective number of predicted classes, or the number of confident detections."""
        raise NotImplementedError

    def consistency(self) -> float:
        """How far the two views agree, up to 1."""
        raise NotImplementedError

    def kept_by(self, other: "Agreement") -> float:
        """The share of the consistent, confident predictions that `other` makes on its view."""
        raise NotImplementedError

    def confidence(self) -> float:
        return 1.0

    def noise(self) -> float:
        """By how much those shares may differ by chance."""
        return 0.0


@dataclass(frozen=True)
class GuardLimits:
    """`docs/guard.md` says how these were set."""

    probes: int  # How many images are examined.
    counted: str  # What diversity counts.
    min_diversity: float  # As a share of the source model's.
    min_kept: float
    # Where the source is no reference: the least consistency, unless this share is kept.
    min_consistency: float
    kept_instead: float = float("inf")
    always_needs_consistency: bool = False  # Also where the source is a reference.
    # A collapsed detector has low recall but high precision, so its boxes remain a reference.
    trusts_collapsed_source: bool = False


def effective_number(indices: Tensor) -> float:
    return float(torch.special.entr(indices.bincount() / len(indices)).sum().exp())


def mean_or_one(values: Tensor) -> float:
    """With nothing to contradict, there is full agreement."""
    return float(values.float().mean()) if len(values) else 1.0
