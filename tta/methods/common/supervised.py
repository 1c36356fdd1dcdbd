"""Supervised training on a pool, with labels from anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tta.data.samples import Label
from tta.data.transforms import Scales
from tta.methods.base import Method, trainable
from tta.methods.common import schedules
from tta.methods.common.bn_adapt import Alignment
from tta.methods.common.optim import Losses, Trainer
from tta.methods.common.training import Epochs, PoolBatches, TrainingLoop
from tta.tasks import task_named
from tta.tasks.training_views import labelled_views
from tta.utils.options import Fraction


@dataclass(eq=False, kw_only=True)
class Supervised(Method):
    alignment: Alignment
    lr: PositiveFloat
    epochs: PositiveInt
    frozen: Fraction
    scales: Scales

    def train(self, images: Sequence[Tensor], labels: Sequence[Label]) -> Epochs:
        task = task_named(self.model.task)

        def losses(batch: list[int]) -> Losses:
            pairs = [(images[index], labels[index]) for index in batch]
            return {"loss": self.model.loss(*labelled_views(task, pairs, self.scales))}

        yield self.alignment.apply(self.model, images, self.batch_size)
        trainer = Trainer("finetune", self.model, trainable(self.model, self.model, self.frozen))
        batches = PoolBatches(images, self.batch_size)
        schedule = schedules.triangular(self.lr)
        yield from TrainingLoop(trainer, batches, self.epochs, schedule).run(losses)
        self.notes += trainer.warnings()
