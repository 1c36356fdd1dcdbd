"""Tent (Wang et al., ICLR 2021), https://arxiv.org/abs/2006.10726.

Departures: LayerNorm and GroupNorm adapt too. Statistics are blended once and then fixed,
because a batch of a few images is too small to replace them. Rows count by how much they are
foreground, or a detector would learn to find nothing.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tta.methods.alignment import Alignment
from tta.methods.base import Epochs, Method, Schedule, require_layers
from tta.models.adapter import Adapter
from tta.models.norms import norm_parameters
from tta.models.rows import weighted_mean


class Tent(Method):
    """Lower the entropy of predictions by tuning the scales and shifts of norm layers."""

    def __init__(
        self,
        model: Adapter,
        batch_size: int,
        alignment: Alignment,
        lr: PositiveFloat,
        epochs: PositiveInt,
    ) -> None:
        super().__init__(model, batch_size)
        require_layers(norm_parameters(model), self, "the scales and shifts of norm layers")
        self.alignment, self.schedule = alignment, Schedule(epochs, lr)

    def fit(self, images: Sequence[Tensor], **granted: Any) -> Epochs:
        def losses(batch: list[int]) -> dict[str, Tensor]:
            rows = self.model([images[index] for index in batch])
            return {"entropy": weighted_mean(rows.entropy(), rows.foreground().detach())}

        yield self.alignment.apply(self.model, images, self.batch_size)
        parameters = norm_parameters(self.model)
        yield from self.descend("tent", self.model, parameters, losses, images, self.schedule)
