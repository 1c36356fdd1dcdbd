"""No adaptation: the score that every method has to beat."""

from typing import Any

import torch

from tta.methods.common.training import Epochs
from tta.methods.online import Batch, OnlineMethod
from tta.models.rows import Rows


class Source(OnlineMethod):
    adapts = False
    state_attributes = ()

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        return iter(())

    @torch.no_grad()
    def step(self, images: Batch) -> Rows:
        return self.model(images)
