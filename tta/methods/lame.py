"""LAME (Boudiaf et al., CVPR 2022), https://arxiv.org/abs/2201.05718."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from tta.methods.common.memory_bank import unit_features
from tta.methods.common.training import Epochs
from tta.methods.online import Batch, OnlineMethod
from tta.models.rows import Rows
from tta.tasks import SEGMENTATION

MAX_ROUNDS = 100
TOLERANCE = 1e-8


@dataclass(eq=False, kw_only=True)
class LAME(OnlineMethod):
    """Make the classes of similar rows in a batch agree. The model never changes."""

    neighbours: PositiveInt  # The kernel is as wide as the distance to this one.

    refuses: ClassVar = {
        SEGMENTATION: "it compares every pair of rows that it predicts, and pixels are too many."
    }

    compares_classes = True
    state_attributes = ()

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        self.notes.append("LAME learns nothing that lasts, so frozen it has no effect.")
        self.update_bn(images)
        return iter(())

    @torch.no_grad()
    def step(self, images: Batch) -> Rows:
        with self.statistics(self.model):
            rows = self.model(images)
        if not len(positions := rows.sample(self.rows_per_image)):
            return rows
        objects = rows[positions].classes()
        log_probs = _agree((objects.probs() + 1e-10).log(), self._affinity(unit_features(objects)))
        return rows.with_classes(log_probs, positions)

    def _affinity(self, features: Tensor) -> Tensor:
        exact = features.double()  # In fp32, a matrix product loses the small distances.
        distances = torch.cdist(exact, exact).float()
        width = distances.kthvalue(min(self.neighbours, len(features))).values.mean()
        return (-((distances / width.clamp(min=1e-12)) ** 2) / 2).exp()


def _agree(evidence: Tensor, affinity: Tensor) -> Tensor:
    log_probs, previous = evidence.log_softmax(1), torch.inf
    for number in range(MAX_ROUNDS):
        logits = evidence + affinity @ log_probs.exp()
        log_probs = logits.log_softmax(1)
        energy = float((log_probs.exp() * (log_probs - logits)).sum())
        if number > 1 and abs(energy - previous) <= TOLERANCE * abs(previous):
            break
        previous = energy
    return log_probs
