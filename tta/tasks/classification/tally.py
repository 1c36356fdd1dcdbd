"""Accuracy against references that may be unsure."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tta.data.samples import Category
from tta.tasks.tally import Tally


class AccuracyTally(Tally):
    """A prediction earns the probability that its reference gives it."""

    def __init__(
        self, predictions: Sequence[Category], references: Sequence[Category], classes: int
    ) -> None:
        beliefs = torch.zeros(len(references), classes)
        for belief, reference in zip(beliefs, references, strict=True):
            if reference.probabilities:
                belief[:] = torch.tensor(reference.probabilities)
            elif reference.index >= 0:
                belief[reference.index] = 1
        # Each prediction, by column, against each image's reference.
        self.credit = beliefs[:, [prediction.index for prediction in predictions]]

    def scores(self, weights: Tensor) -> Tensor:
        return 100 * weights @ self.credit.diagonal() / weights.sum(1)

    def skill(self, weights: Tensor) -> Tensor:
        chance = ((weights @ self.credit) * weights).sum(1) / weights.sum(1) ** 2
        return self.scores(weights) - 100 * chance
