"""ProDe (Tang et al., ICLR 2025), https://arxiv.org/abs/2406.01658.

Departures: the guide's prompt is not tuned, as each step would embed every class name again. So
the guide sees each image once, and unaugmented. The model is on batch statistics from its first
epoch, and then predicts with those of the whole pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from tta.methods.common import schedules
from tta.methods.common.augment import Views
from tta.methods.common.losses import diversity, hard_cross_entropy
from tta.methods.common.named import GuidedByNames
from tta.methods.common.optim import Losses, Optimizer, Trainer
from tta.methods.common.training import Epochs, PoolBatches, TrainingLoop
from tta.models import norms
from tta.models.rows import Rows
from tta.tasks import DETECTION, SEGMENTATION
from tta.utils.batches import in_order

EPSILON = 1e-5  # The release's. With many classes it outweighs most cells of the joint table.


def mutual_information(one: Tensor, other: Tensor) -> Tensor:
    """Between two predictions for each row of a batch, by their symmetric joint table (IIC)."""
    joint = (one.T @ other + other.T @ one) / (2 * len(one))
    log_marginal = (joint.sum(0) + EPSILON).log()
    return (joint * ((joint + EPSILON).log() - log_marginal - log_marginal[:, None])).sum()


@dataclass(eq=False, kw_only=True)
class ProDe(GuidedByNames):
    refuses: ClassVar = dict.fromkeys([DETECTION, SEGMENTATION], "its guide names whole images.")
    compares_classes = True

    optimizer: Optimizer
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    epochs: PositiveInt
    source_weight: NonNegativeFloat  # How much of the source's logits is taken off the targets.
    information_weight: NonNegativeFloat
    label_weight: NonNegativeFloat
    diversity_weight: NonNegativeFloat

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_guide()

    def fit(self, images: Sequence[Tensor], **resources: Any) -> Epochs:
        model, weak_view = self.model, Views.of(self.model).weak
        with torch.no_grad():
            source = [model(batch).logits for batch in in_order(images, self.batch_size, "Source")]
        offsets = Rows.join(self.guide_rows(images)).logits - self.source_weight * torch.cat(source)

        def losses(batch: list[int]) -> Losses:
            rows = model(weak_view([images[index] for index in batch]))
            targets = rows.logits.detach() + offsets[batch]
            information = mutual_information(rows.probs(), targets.softmax(1))
            return {
                "information": -self.information_weight * information,
                "labels": self.label_weight * hard_cross_entropy(rows, targets.argmax(1)),
                "diversity": self.diversity_weight * diversity(rows.probs()),
            }

        trainer = Trainer("prode", model, model.parameters(), self.optimizer, self.weight_decay)
        batches, schedule = PoolBatches(images, self.batch_size), schedules.inverse_decay(self.lr)
        with norms.batch_statistics(model):
            yield from TrainingLoop(trainer, batches, self.epochs, schedule).run(losses)
        norms.blend_statistics(model, in_order(images, self.batch_size, "Statistics"), strength=1)
        self.notes += trainer.warnings()
