"""Agreement between predicted classes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tta.data.samples import Category
from tta.tasks.agreement import CONFIDENT, Agreement, effective_number, mean_or_one


def _indices(predictions: Sequence[Category]) -> Tensor:
    return torch.tensor([category.index for category in predictions])


def _scores(predictions: Sequence[Category]) -> Tensor:
    return torch.tensor([category.score for category in predictions])


def _kappa(observed: float, chance: float) -> float:
    return (observed - chance) / max(1 - chance, 1e-6)


class ClassAgreement(Agreement):
    def diversity(self) -> float:
        return effective_number(_indices(self.original))

    def consistency(self) -> float:
        """Cohen's kappa, so that giving every image one class is not consistent."""
        original, augmented = _indices(self.original), _indices(self.augmented)
        chance = mean_or_one((original[:, None] == augmented).flatten())
        return _kappa(mean_or_one(original == augmented), chance)

    def kept_by(self, other: Agreement) -> float:
        """Each class counts the same: a shifted model puts most images into a few."""
        original, others = _indices(self.original), _indices(other.augmented)
        reliable = (original == _indices(self.augmented)) & (_scores(self.original) >= CONFIDENT)
        shares = [
            mean_or_one(others[reliable & (original == label)] == label)
            for label in original[reliable].unique()
        ]
        return mean_or_one(torch.tensor(shares)) if shares else math.nan

    def confidence(self) -> float:
        return mean_or_one(_scores(self.augmented))


def _presence(predictions: Sequence[Category]) -> Tensor:
    """`(images, classes)`: whether a multi-label model predicts each class."""
    return torch.tensor([category.probabilities for category in predictions]) > CONFIDENT


class MultiLabelAgreement(Agreement):
    """As for a classifier, but each class is a decision of its own."""

    def diversity(self) -> float:
        classes = _presence(self.original).nonzero()[:, 1]
        return effective_number(classes) if len(classes) else 0.0

    def consistency(self) -> float:
        """Cohen's kappa over all decisions, with each class's own rate of agreeing by chance."""
        original, augmented = _presence(self.original).float(), _presence(self.augmented).float()
        one, other = original.mean(0), augmented.mean(0)
        chance = mean_or_one(one * other + (1 - one) * (1 - other))
        return _kappa(mean_or_one((original == augmented).flatten()), chance)

    def kept_by(self, other: Agreement) -> float:
        consistent = _presence(self.original) & _presence(self.augmented)
        shares = (consistent & _presence(other.augmented)).sum(0) / consistent.sum(0)
        return float(shares.nanmean())

    def confidence(self) -> float:
        probs = torch.tensor([category.probabilities for category in self.augmented])
        return float(torch.maximum(probs, 1 - probs).mean())
