"""pSTarC: Pseudo Source Guided Target Clustering (Sreenivas et al., WACV 2024).

https://arxiv.org/abs/2309.00846. `docs/online.md` lists the departures from the release.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tta.methods.common.augment import Views
from tta.methods.common.losses import attraction, balanced_dispersion, diversity
from tta.methods.common.memory_bank import Bank, unit_features
from tta.methods.common.optim import Losses
from tta.methods.online import Batch, Learner, forward_view
from tta.models.rows import Rows

BANK_STEPS, BANK_LR = 50, 0.01
ENTROPY_WEIGHT, DIVERSITY_WEIGHT = 0.5, 10


def _entropy(probs: Tensor) -> Tensor:
    return -(probs * (probs + 1e-5).log()).sum(1)


@torch.enable_grad()
def pseudo_source(weight: Tensor, bias: Tensor, per_class: int) -> Bank:
    """Features that the class layer is confident of, spread over all classes, with its scores."""
    features = torch.randn(len(weight) * per_class, weight.shape[1]).to(weight).requires_grad_()
    optimizer = torch.optim.Adam([features], BANK_LR)
    for _ in range(BANK_STEPS):
        probs = F.linear(features, weight, bias).softmax(1)
        optimizer.zero_grad()
        (ENTROPY_WEIGHT * _entropy(probs).mean() + DIVERSITY_WEIGHT * diversity(probs)).backward()
        optimizer.step()
    features = features.detach()
    return Bank(len(features), F.normalize(features), F.linear(features, weight, bias).softmax(1))


@dataclass(eq=False, kw_only=True)
class PSTarC(Learner):
    """Cluster the target's features around ones that were generated from the class layer."""

    form: Literal["two_pass", "released"]
    augmentation: bool
    attraction: bool
    dispersion: bool
    dispersion_weight: NonNegativeFloat | None
    neighbours: PositiveInt
    bank_per_class: PositiveInt

    compares_classes = True
    state_attributes = ("bank", "bank_labels")

    def __post_init__(self) -> None:
        if self.form == "released":
            self.scoring, self.running_statistics = "after_update", True
        super().__post_init__()
        self.views = Views.of(self.model)

    def start(self, **resources: Any) -> None:
        self.bank = pseudo_source(*self.model.head().weights(), self.bank_per_class)
        self.bank_labels = self.bank.values.argmax(1)

    def trained(self) -> list[nn.Parameter]:
        return list(self.model.encoder().parameters())

    def generated_features(self) -> tuple[Tensor, Tensor]:
        return self.bank.keys, self.bank_labels

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"form": self.form}

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(self.views.weak(images) if self.form == "released" else images)
        objects = self.objects(rows)
        probs = objects.probs()
        losses = {}
        if self.augmentation:
            strong = forward_view(self.model, images, objects, self.views.strong)
            losses["augmentation"] = attraction(probs, strong.probs())
        if self.attraction:
            losses["attraction"] = attraction(probs, self.targets(objects.detach()))
        if self.dispersion:
            losses["dispersion"] = balanced_dispersion(probs, self.dispersion_weight)
        return rows, losses

    def targets(self, objects: Rows) -> Tensor:
        """The sum of each row's K targets: its class's bank scores if confident, else its own.

        A row also stands in for the neighbours that its class lacks.
        """
        probs = objects.probs()
        entropy = _entropy(probs)[:, None]
        same_class = probs.argmax(1, keepdim=True) == self.bank_labels
        allowed = (same_class & (entropy < entropy.mean())) | (entropy == entropy.mean())
        total, count = self.bank.nearest(unit_features(objects), self.neighbours, 1, allowed)
        return total + (self.neighbours - count) * probs
