"""Methods that have a form of their own for a whole pool, beside their `step`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from tta.methods.common import schedules
from tta.methods.common.augment import Views
from tta.methods.common.optim import Losses
from tta.methods.common.training import Epochs, PoolBatches, TrainingLoop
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
            self.trainer.weight_decay = self.pool_weight_decay
        if self.pool_lr_factors is not None:
            self.trainer.lr_factors = self.pool_lr_factors
        batches = PoolBatches(images, self.batch_size)
        loop = TrainingLoop(self.trainer, batches, self.epochs, schedules.inverse_decay(self.lr))
        for epoch in range(1, self.epochs + 1):
            with self.statistics(self.model):
                self._train_epoch(loop, images)
            yield {"epoch": epoch} | self.pop_metrics()
        self.update_bn(images)

    def _train_epoch(self, loop: TrainingLoop, images: Batch) -> None:
        with torch.no_grad():
            batches = in_order(images, self.batch_size, "Survey")
            pool = Rows.join([self.objects(self.model(batch)) for batch in batches])
        self.survey(pool)
        rows_by_image = pool.split()
        counts = [len(rows) for rows in rows_by_image]
        positions_by_image = torch.arange(len(pool), device=self.model.device).split(counts)
        weak_view = Views.of(self.model).weak

        def losses(batch: list[int]) -> Losses:
            like = Rows.join([rows_by_image[index] for index in batch])
            objects = self.model(weak_view([images[index] for index in batch]), like).classes()
            positions = torch.cat([positions_by_image[index] for index in batch])
            return self.pool_losses(objects, positions, loop.step / loop.steps)

        loop.run_epoch(losses)
