"""EATA (Niu et al., ICML 2022), https://arxiv.org/abs/2204.02610."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt

from tta.methods.common.losses import hard_cross_entropy
from tta.methods.common.optim import Losses
from tta.methods.eta import ETA
from tta.methods.online import Batch
from tta.models.rows import Rows
from tta.utils.progress import progress


@dataclass(eq=False, kw_only=True)
class EATA(ETA):
    """ETA, with each weight held near its source value by its importance on source images."""

    fisher_weight: NonNegativeFloat
    fisher_images: PositiveInt

    uses = ("source_data",)
    state_attributes = ("anchors", "fisher")

    @torch.enable_grad()
    def start(self, **resources: Any) -> None:
        source = resources["source_data"]
        parameters = self.trainer.parameters
        self.anchors = self.trainer.copy_weights()
        self.fisher = [torch.zeros_like(parameter) for parameter in parameters]
        chosen = torch.randperm(len(source))[: self.fisher_images]
        count = math.ceil(len(chosen) / self.batch_size)
        with self.statistics(self.model):
            for batch in progress(chosen.split(self.batch_size), "Fisher", unit="batch"):
                objects = self.objects(self.model([source[index] for index in batch.tolist()]))
                loss = hard_cross_entropy(objects, objects.logits.argmax(1))
                gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
                torch._foreach_addcmul_(self.fisher, gradients, gradients, 1 / count)

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows, losses = super().losses(images)
        if losses:
            terms = zip(self.fisher, self.trainer.parameters, self.anchors, strict=True)
            drifts = [(fisher * (weight - anchor) ** 2).sum() for fisher, weight, anchor in terms]
            losses["fisher"] = self.fisher_weight * torch.stack(drifts).sum()
        return rows, losses
