"""BatchNorm statistics adaptation (Schneider et al., 2020), https://arxiv.org/abs/2006.16971.

Departure: the blend can be limited to early layers, and scaled by the measured shift.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tta.methods.alignment import Alignment
from tta.methods.base import Epochs, Method, require_layers
from tta.models.adapter import Adapter
from tta.models.norms import batch_norms


class Norm(Method):
    """Blend the pool's statistics into the stored ones. No parameter moves."""

    def __init__(self, model: Adapter, batch_size: int, alignment: Alignment) -> None:
        super().__init__(model, batch_size)
        require_layers(list(batch_norms(model)), self, "BatchNorm layers")
        self.alignment = alignment

    def fit(self, images: Sequence[Tensor], **granted: Any) -> Epochs:
        yield self.alignment.apply(self.model, images, self.batch_size)
