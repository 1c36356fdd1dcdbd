"""SAR (Niu et al., ICLR 2023), https://arxiv.org/abs/2302.12400."""

import math
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import nn

from tta.methods.online import Batch, Learner
from tta.models.norms import norm_parameters
from tta.models.rows import Rows, weighted_mean
from tta.utils.options import Fraction, Pattern

MOMENTUM = 0.9


@dataclass(eq=False, kw_only=True)
class SAR(Learner):
    """Lower the entropy of sure rows where it is flat, and start again when it collapses."""

    margin: Fraction  # Of the highest possible entropy.
    radius: PositiveFloat
    reset_below: NonNegativeFloat
    frozen_layers: Pattern | None

    compares_classes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.anchors = self.trainer.copy_weights()
        self.recent: float | None = None

    def trained(self) -> list[nn.Parameter]:
        return norm_parameters(self.model.network, self.frozen_layers)

    def learn(self, images: Batch) -> Rows:
        parameters = self.trainer.parameters
        margin = self.margin * math.log(len(self.model.classes))
        rows = self.model(images)
        objects = self.objects(rows)
        sure = objects[objects.entropy() < margin]
        slope = torch.autograd.grad(
            weighted_mean(sure.entropy()), parameters, materialize_grads=True
        )

        weights = self.trainer.copy_weights()
        with torch.no_grad():
            length = nn.utils.get_total_norm(slope) + 1e-12
            torch._foreach_add_(parameters, torch._foreach_mul(slope, self.radius / length))
        entropy = self.model(images, like=sure.detach()).classes().entropy()
        still_sure = entropy[~(entropy >= margin)]  # A NaN stays, so that the step is skipped.
        loss = weighted_mean(still_sure)
        loss.backward()
        self._restore(weights)
        self.trainer.set_lr(self.lr)
        self.trainer.apply_gradients({"entropy": loss})

        if len(still_sure) and math.isfinite(value := loss.item()):
            previous = value if self.recent is None else self.recent
            self.recent = MOMENTUM * previous + (1 - MOMENTUM) * value
        if self.recent is not None and self.recent < self.reset_below:
            self._restore(self.anchors)
            self.trainer.optimizer.state.clear()
            self.recent = None
        return rows

    @torch.no_grad()
    def _restore(self, weights: list[torch.Tensor]) -> None:
        torch._foreach_copy_(self.trainer.parameters, weights)
