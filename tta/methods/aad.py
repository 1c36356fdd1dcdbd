"""Attracting and Dispersing (Yang et al., NeurIPS 2022), https://arxiv.org/abs/2205.04183.

Departures: the paper has no online form, so on a stream the bank holds the latest rows. On a pool
it is filled afresh for each epoch.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from tta.methods.common.losses import attraction, balanced_dispersion
from tta.methods.common.memory_bank import Bank, unit_features
from tta.methods.common.optim import Losses
from tta.methods.common.pool_learner import PoolLearner
from tta.methods.online import Batch
from tta.models.rows import Rows


@dataclass(eq=False, kw_only=True)
class AaD(PoolLearner):
    """Make a row's prediction agree with its neighbours', and differ from the batch's others."""

    neighbours: PositiveInt
    dispersion_weight: NonNegativeFloat | None
    dispersion_decay: NonNegativeFloat  # On a pool, the weight falls as (1 + 10 t/T) to this power.
    bank_size: PositiveInt  # On a stream.

    compares_classes = True
    state_attributes = ("bank",)

    def start(self, **resources: Any) -> None:
        self.bank = Bank.empty(self.bank_size, self.model.head().weights()[0])

    def trained(self) -> list[nn.Parameter]:
        return list(self.model.parameters())

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(images)
        objects = self.objects(rows)
        self.bank.add(unit_features(objects), objects.probs())
        return rows, self._terms(objects, 1)

    def survey(self, pool: Rows) -> None:
        self.bank = Bank(len(pool), unit_features(pool), pool.probs())

    def pool_losses(self, objects: Rows, positions: Tensor, done: float) -> Losses:
        self.bank.keys[positions] = unit_features(objects.detach())
        self.bank.values[positions] = objects.detach().probs()
        return self._terms(objects, (1 + 10 * done) ** -self.dispersion_decay)

    def _terms(self, objects: Rows, decay: float) -> Losses:
        targets, _ = self.bank.nearest(unit_features(objects), self.neighbours, skip=1)
        return {
            "attraction": attraction(objects.probs(), targets),
            "dispersion": decay * balanced_dispersion(objects.probs(), self.dispersion_weight),
        }
