"""The oracle: supervised training on the pool's own labels."""

from collections.abc import Sequence
from typing import Any

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tta.data.transforms import Scales
from tta.methods.base import Method, trainable
from tta.methods.common import schedules
from tta.methods.common.bn_adapt import Alignment
from tta.methods.common.optim import Trainer
from tta.methods.common.training import Epochs, PoolBatches, TrainingLoop
from tta.models.adapter import Adapter
from tta.tasks import task_named
from tta.tasks.training_views import labelled_views
from tta.utils.options import Fraction


class Finetune(Method):
    uses = ("target_labels",)

    def __init__(
        self,
        model: Adapter,
        batch_size: int,
        alignment: Alignment,
        lr: PositiveFloat,
        epochs: PositiveInt,
        frozen: Fraction,
        scales: Scales,
    ) -> None:
        super().__init__(model, batch_size)
        self.alignment = alignment
        self.lr = lr
        self.epochs = epochs
        self.frozen = frozen
        self.scales = scales

    def fit(self, images: Sequence[Tensor], **resources: Any) -> Epochs:
        task = task_named(self.model.task)

        def losses(batch: list[int]) -> dict[str, Tensor]:
            pairs = [(images[index], resources["target_labels"][index]) for index in batch]
            return {"loss": self.model.loss(*labelled_views(task, pairs, self.scales))}

        yield self.alignment.apply(self.model, images, self.batch_size)
        trainer = Trainer("finetune", self.model, trainable(self.model, self.model, self.frozen))
        batches = PoolBatches(images, self.batch_size)
        schedule = schedules.triangular(self.lr)
        yield from TrainingLoop(trainer, batches, self.epochs, schedule).run(losses)
        self.notes += trainer.warnings()
