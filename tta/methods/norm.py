"""BatchNorm statistics adaptation (Schneider et al., 2020), https://arxiv.org/abs/2006.16971.

Departure: on a pool, the blend can be limited to early layers, and scaled by the measured shift.
"""

from dataclasses import dataclass
from typing import Any

import torch

from tta.methods.base import require_layers
from tta.methods.common.bn_adapt import Alignment
from tta.methods.common.training import Epochs
from tta.methods.online import Batch, OnlineMethod
from tta.models.norms import batch_norms
from tta.models.rows import Rows


@dataclass(eq=False, kw_only=True)
class Norm(OnlineMethod):
    """Use the statistics of the pool, or on a stream those of each batch. No parameter moves."""

    alignment: Alignment

    state_attributes = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_layers(list(batch_norms(self.model)), self, "BatchNorm layers")

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        yield self.alignment.apply(self.model, images, self.batch_size)

    @torch.no_grad()
    def step(self, images: Batch) -> Rows:
        with self.statistics(self.model):
            return self.model(images)
