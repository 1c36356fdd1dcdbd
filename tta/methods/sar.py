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
    """Lower the entropy of confident rows where it is flat, and start again when it collapses."""

    margin: Fraction  # Of the highest possible entropy.
    radius: PositiveFloat
    reset_below: NonNegativeFloat
    frozen_layers: Pattern | None

    compares_classes = True
    state_attributes = ("anchors", "mean_entropy")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.anchors = self.trainer.copy_weights()
        self.mean_entropy: float | None = None  # A moving average.

    def trained(self) -> list[nn.Parameter]:
        return norm_parameters(self.model.network, self.frozen_layers)

    def learn(self, images: Batch) -> Rows:
        parameters = self.trainer.parameters
        margin = self.margin * math.log(len(self.model.classes))
        rows = self.model(images)
        objects = self.objects(rows)
        confident = objects[objects.entropy() < margin]
        gradients = torch.autograd.grad(
            weighted_mean(confident.entropy()), parameters, materialize_grads=True
        )

        weights = self.trainer.copy_weights()
        with torch.no_grad():
            length = nn.utils.get_total_norm(gradients) + 1e-12
            torch._foreach_add_(parameters, torch._foreach_mul(gradients, self.radius / length))
        entropy = self.model(images, like=confident.detach()).classes().entropy()
        # A NaN passes this test, so that the step is skipped.
        still_confident = entropy[~(entropy >= margin)]
        loss = weighted_mean(still_confident)
        loss.backward()
        self._restore(weights)
        self.trainer.set_lr(self.lr)
        self.trainer.apply_gradients({"entropy": loss})

        if len(still_confident) and math.isfinite(value := loss.item()):
            previous = value if self.mean_entropy is None else self.mean_entropy
            self.mean_entropy = MOMENTUM * previous + (1 - MOMENTUM) * value
        if self.mean_entropy is not None and self.mean_entropy < self.reset_below:
            self._restore(self.anchors)
            self.trainer.optimizer.state.clear()
            self.mean_entropy = None
        return rows

    @torch.no_grad()
    def _restore(self, weights: list[torch.Tensor]) -> None:
        torch._foreach_copy_(self.trainer.parameters, weights)
