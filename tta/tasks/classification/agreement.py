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
        return effective_number(_indices(self.plain))

    def consistency(self) -> float:
        """Cohen's kappa, so that giving every image one class is not consistent."""
        plain, augmented = _indices(self.plain), _indices(self.augmented)
        chance = mean_or_one((plain[:, None] == augmented).flatten())
        return _kappa(mean_or_one(plain == augmented), chance)

    def kept_by(self, other: Agreement) -> float:
        """Each class counts the same: a shifted model puts most images into a few."""
        plain, others = _indices(self.plain), _indices(other.augmented)
        reliable = (plain == _indices(self.augmented)) & (_scores(self.plain) >= CONFIDENT)
        shares = [
            mean_or_one(others[reliable & (plain == label)] == label)
            for label in plain[reliable].unique()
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
        classes = _presence(self.plain).nonzero()[:, 1]
        return effective_number(classes) if len(classes) else 0.0

    def consistency(self) -> float:
        """Cohen's kappa over all decisions, with each class's own rate of agreeing by chance."""
        plain, augmented = _presence(self.plain).float(), _presence(self.augmented).float()
        one, other = plain.mean(0), augmented.mean(0)
        chance = mean_or_one(one * other + (1 - one) * (1 - other))
        return _kappa(mean_or_one((plain == augmented).flatten()), chance)

    def kept_by(self, other: Agreement) -> float:
        consistent = _presence(self.plain) & _presence(self.augmented)
        shares = (consistent & _presence(other.augmented)).sum(0) / consistent.sum(0)
        return float(shares.nanmean())

    def confidence(self) -> float:
        probs = torch.tensor([category.probabilities for category in self.augmented])
        return float(torch.maximum(probs, 1 - probs).mean())
