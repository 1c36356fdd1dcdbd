"""Correcting pseudo-labels in a guide's feature space."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from tta.methods.common.distillation import RAREST
from tta.models.adapter import Adapter
from tta.models.guides.encoder import Guide
from tta.models.rows import Rows
from tta.utils.batches import in_order

MAX_ROWS = 2**17  # Rows that are refined together: 200 MB of DINOv2's features.
TINY = 1e-8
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

    def of_pool(
        self,
        guide: Guide,
        model: Adapter,
        labels: Sequence[Rows],
        images: Sequence[Tensor],
        batch_size: int,
    ) -> list[Rows]:
        """A large pool is refined in equal parts, so that memory does not grow with it."""
        parts = 1 + sum(map(len, labels)) // MAX_ROWS
        refined: list[Rows] = []
        for part in torch.arange(len(images)).tensor_split(min(parts, len(images))):
            start, end = int(part[0]), int(part[-1]) + 1
            features, done = [], start
            for batch in in_order(images[start:end], batch_size, "Guide"):
                rows = Rows.join(labels[done : done + len(batch)])
                features.append(guide.describe(model, batch, rows)[rows.foreground_mask()])
                done += len(batch)
            rows = Rows.join(labels[start:end])
            foreground = rows.foreground_mask()
            probs = self(torch.cat(features), rows[foreground].classes().probs())
            refined += rows.with_classes((probs + TINY).log(), foreground).split()
        return refined
