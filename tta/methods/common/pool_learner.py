"""Methods that have a form of their own for a whole pool, beside their `step`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from tta.methods.base import Epochs
from tta.methods.common.augment import Views
from tta.methods.common.optim import Losses
from tta.methods.online import Batch, Learner
from tta.models.rows import Rows
from tta.utils.batches import in_order


@dataclass(eq=False, kw_only=True)
class PoolLearner(Learner):
    """Surveys the pool before each epoch, and then trains on weak views of it.

    The rate decays as in SHOT.
    """

    pool_weight_decay: NonNegativeFloat | None = None  # These two replace the stream's.
    pool_lr_factors: Mapping[str, PositiveFloat] | None = None

    def survey(self, pool: Rows) -> None:
        """Take note of the sampled rows of the whole pool."""
        raise NotImplementedError

    def pool_losses(self, objects: Rows, positions: Tensor, done: float) -> Losses:
        """`positions` says where the rows stand in the survey, and `done` runs from 0 to 1."""
        raise NotImplementedError

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        if self.pool_weight_decay is not None:
            self.weight_decay = self.pool_weight_decay
        if self.pool_lr_factors is not None:
            self.lr_factors = self.pool_lr_factors
        self.descent = self.make_descent()
        weak = Views.of(self.model).weak
        steps, step = self.epochs * math.ceil(len(images) / self.batch_size), 0
        for epoch in range(1, self.epochs + 1):
            with torch.no_grad(), self.statistics(self.model):
                batches = in_order(images, self.batch_size, "Survey")
                pool = Rows.join([self.objects(self.model(batch)) for batch in batches])
            self.survey(pool)
            parts = pool.split()
            positions = torch.arange(len(pool), device=self.model.device)
            places = positions.split([len(part) for part in parts])
            with self.statistics(self.model):
                for batch in self.shuffled(images, f"Epoch {epoch}/{self.epochs}"):
                    like = Rows.join([parts[index] for index in batch])
                    objects = self.model(weak([images[index] for index in batch]), like).classes()
                    positions, done = torch.cat([places[index] for index in batch]), step / steps
                    losses = self.pool_losses(objects, positions, done)
                    self.descent.step(losses, self.lr * (1 + 10 * done) ** -0.75)
                    step += 1
            yield {"epoch": epoch} | self.pop_metrics()
        self.update_bn(images)
