"""Correcting pseudo-labels in a guide's feature space."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from tta.methods.common.distillation import RAREST

PEERS = 4  # With fewer other rows of its class, a row is corrected less, and with none not at all.


@dataclass(frozen=True)
class Refinement:
    """Each row takes the label that a ridge regression on all *other* rows gives it.

    Rows that look alike to the guide thus come to agree, and no row can confirm its own error.
    """

    rounds: NonNegativeInt
    ridge: PositiveFloat
    sharpness: PositiveFloat  # The logit of a typical row's best class.
    prior: NonNegativeFloat  # The weight of the teacher's own log-probabilities.
    balance: NonNegativeFloat  # Each round divides by the class means to this power.

    def __call__(self, features: Tensor, probs: Tensor) -> Tensor:
        """New `(N, classes)` probabilities."""
        if len(probs) < 2:
            return probs
        features = F.normalize(features - features.mean(0))
        gram = features.T @ features
        gram.diagonal().add_(self.ridge)
        solved = torch.linalg.solve(gram, features.T).T
        leverage = (solved * features).sum(1, keepdim=True)
        confidence, labels = probs.max(1)
        peers = probs.sum(0)[labels] - confidence  # A soft count of the other rows of its class.
        trust = (peers / PEERS).clamp(max=1)[:, None]
        prior = self.prior * probs.clamp(min=RAREST).log()
        refined = probs
        for _ in range(self.rounds):
            targets = refined - refined.mean(0)
            fitted = (solved @ (features.T @ targets) - leverage * targets) / (1 - leverage)
            scale = self.sharpness / fitted.amax(1).mean().clamp(min=1e-6)
            refined = (scale * fitted + prior).softmax(1)
            refined = F.normalize(refined / refined.mean(0).clamp(min=RAREST) ** self.balance, p=1)
            refined = probs.lerp(refined, trust)
        return refined
