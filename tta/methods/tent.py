"""Tent (Wang et al., ICLR 2021), https://arxiv.org/abs/2006.10726.

Departures: LayerNorm and GroupNorm adapt too. On a pool, statistics are blended once and then
fixed. Rows count by how much they are foreground, or a detector would learn to find nothing.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import PositiveFloat

from tta.methods.common import schedules
from tta.methods.common.bn_adapt import Alignment
from tta.methods.common.optim import Losses
from tta.methods.common.training import Epochs, PoolBatches, TrainingLoop
from tta.methods.online import Batch, Learner
from tta.models.rows import Rows, weighted_mean


@dataclass(eq=False, kw_only=True)
class Tent(Learner):
    """Lower the entropy of predictions by tuning the scales and shifts of norm layers."""

    alignment: Alignment
    pool_lr: PositiveFloat | None = None  # Replaces `lr` on a pool, where statistics are fixed.

    state_attributes = ()

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(images)
        return rows, {"entropy": weighted_mean(rows.entropy(), rows.foreground().detach())}

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        def losses(batch: list[int]) -> Losses:
            return self.losses([images[index] for index in batch])[1]

        yield self.alignment.apply(self.model, images, self.batch_size)
        batches = PoolBatches(images, self.batch_size)
        schedule = schedules.constant(self.pool_lr or self.lr)
        yield from TrainingLoop(self.trainer, batches, self.epochs, schedule).run(losses)
