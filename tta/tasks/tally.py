"""A score that can be taken again for any resampling of the images, which gives it an interval."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

RESAMPLES = 400


class Tally(ABC):
    """How each image's prediction compares with its reference: a label, or a judge's guess."""

    @abstractmethod
    def __init__(
        self, predictions: Sequence[Any], references: Sequence[Any], classes: int
    ) -> None: ...

    @abstractmethod
    def scores(self, weights: Tensor) -> Tensor:
        """The task's main score in percent, for each row of `(resamples, images)` counts."""

    def skill(self, weights: Tensor) -> Tensor:
        """`scores`, less what the same predictions would get if they were dealt out at random."""
        return self.scores(weights)


def bootstrap_weights(count: int) -> Tensor:
    """A row of ones, then how often each resample draws each image. Equal counts are paired."""
    drawn = torch.randint(count, (RESAMPLES, count), generator=torch.Generator().manual_seed(0))
    counts = torch.zeros(RESAMPLES, count).scatter_add(1, drawn, torch.ones(RESAMPLES, count))
    return torch.cat([torch.ones(1, count), counts])
