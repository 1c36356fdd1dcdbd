"""Test-Time Training (Sun et al., ICML 2020), https://arxiv.org/abs/1909.13231.

Departures: a batch holds different images, not copies of one. The head is two small convolutions.
BatchNorm models are aligned first, where the paper uses GroupNorm.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms import v2

from tta.methods.common import schedules
from tta.methods.common.bn_adapt import Alignment
from tta.methods.common.training import Epochs, PoolBatches, TrainingLoop
from tta.methods.online import Batch, Learner
from tta.models.adapter import Adapter
from tta.models.norms import untracked
from tta.models.rows import Rows
from tta.models.stages import read_stage

LARGEST_CROP = 224


def rotation_loss(model: Adapter, images: Batch) -> Tensor:
    """Each image is shrunk, cropped to a square and turned by a random number of quarters."""
    side = min(LARGEST_CROP, *(min(image.shape[1:]) for image in images))
    square = v2.Compose([v2.Resize(side), v2.RandomCrop(side), v2.RandomHorizontalFlip()])
    turns = torch.randint(4, (len(images),))
    views = [
        square(image).rot90(k, (1, 2)) for image, k in zip(images, turns.tolist(), strict=True)
    ]
    with untracked(model):  # The stored statistics are to describe upright images.
        maps = torch.cat(read_stage(model, views, 2))
    return F.cross_entropy(model.attached["rotation"](maps), turns.to(model.device))


@dataclass(eq=False, kw_only=True)
class TTT(Learner):
    """Go on with the rotation task that the source model was trained on beside its own."""

    alignment: Alignment

    uses = ("own_checkpoint",)
    source_task = ("rotation", rotation_loss)
    state_attributes = ()

    def trained(self) -> list[nn.Parameter]:
        """Only the layers that the rotation head reads get a gradient."""
        return [*self.model.encoder().parameters(), *self.model.attached["rotation"].parameters()]

    def step(self, images: Batch) -> Rows:
        with self.statistics(self.model):
            with torch.enable_grad():
                self.trainer.set_lr(self.lr)
                self.trainer.step({"rotation": rotation_loss(self.model, images)})
            with torch.no_grad():
                return self.model(images)

    def facts(self) -> dict[str, Any]:
        return {"scoring": "after_update"}

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        def losses(batch: list[int]) -> dict[str, Tensor]:
            return {"rotation": rotation_loss(self.model, [images[index] for index in batch])}

        yield self.alignment.apply(self.model, images, self.batch_size)
        batches = PoolBatches(images, self.batch_size)
        schedule = schedules.constant(self.lr)
        yield from TrainingLoop(self.trainer, batches, self.epochs, schedule).run(losses)
