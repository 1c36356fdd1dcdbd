"""CoTTA (Wang et al., CVPR 2022), https://arxiv.org/abs/2203.13591."""

import math
from dataclasses import dataclass, replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from tta.methods.common.augment import Views
from tta.methods.common.ema import MeanTeacher, frozen_copy
from tta.methods.common.losses import symmetric_cross_entropy
from tta.methods.common.optim import Losses
from tta.methods.online import Batch
from tta.models.rows import Rows, weighted_mean
from tta.utils.options import Fraction


@dataclass(eq=False, kw_only=True)
class CoTTA(MeanTeacher):
    """A student learns from its moving average, `self.model`, and forgets at random."""

    restore: Fraction  # The chance that a weight returns to its source value, at each step.
    confidence: Fraction  # Below this confidence of the source model, many views are averaged.
    views: PositiveInt
    symmetric: bool

    state_attributes = ("source",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.source = frozen_copy(self.model)
        self.view = Views.of(self.model).cotta

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        with torch.no_grad():
            rows = self.model(images)
            like = replace(rows, boxes=None, features=None)
            if self._has_low_confidence(images):
                views = (self.model(self.view(images), like).logits for _ in range(self.views))
                rows = replace(rows, logits=sum(views, torch.zeros_like(rows.logits)) / self.views)
        student = self.student(images, like)
        loss = symmetric_cross_entropy if self.symmetric else Rows.cross_entropy
        return rows, {"consistency": weighted_mean(loss(student, rows))}

    def _has_low_confidence(self, images: Batch) -> bool:
        if self.model.multi_label:  # Each class is a choice of its own, between yes and no.
            with self.statistics(self.source):
                confidence = self.source(images).log_outcomes().amax(2).exp()
            return bool(confidence.mean() < self.confidence)
        if self.confidence <= 1 / len(self.model.classes):  # No top probability is lower.
            return False
        with self.statistics(self.source):
            return bool(self.objects(self.source(images)).probs().amax(1).mean() < self.confidence)

    def learn(self, images: Batch) -> Rows:
        rows = super().learn(images)
        for weight, source in zip(self.student.parameters(), self.source.parameters(), strict=True):
            positions = random_positions(weight, self.restore)
            weight.detach().put_(positions, source.take(positions))
        return rows


def random_positions(weight: Tensor, chance: float) -> Tensor:
    """Flat positions, each drawn at least once with this chance. A coin for each is far slower."""
    draws = torch.poisson(torch.tensor(-math.log1p(-min(chance, 1 - 1e-6)) * weight.numel()))
    return torch.randint(weight.numel(), (int(draws),), device=weight.device)
