"""T3A (Iwasawa and Matsuo, NeurIPS 2021), https://openreview.net/forum?id=e_yvNqkJKAW."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from tta.methods.online import Batch, OnlineMethod
from tta.models.rows import Rows
from tta.tasks import DETECTION


@dataclass(eq=False, kw_only=True)
class T3A(OnlineMethod):
    """Replace the class layer by prototypes of the most confident features seen so far."""

    supports: PositiveInt  # For each class.

    refuses: ClassVar = {
        DETECTION: "its prototypes have no bias or background, so they cannot score an object."
    }

    picks_one_class = True
    state_attributes = ("features", "entropy", "labels")

    def start(self, **resources: Any) -> None:
        self.model.head().require_replaceable()
        weight, bias = self.model.head().weights()
        self.features, self.entropy = weight[:0], bias[:0]
        self.labels = torch.zeros_like(self.entropy, dtype=torch.long)
        self._add(weight, F.linear(weight, weight, bias))

    def facts(self) -> dict[str, Any]:
        return {"scoring": "after_update"}

    @torch.no_grad()
    def step(self, images: Batch) -> Rows:
        with self.statistics(self.model):
            rows = self.model(images)
        objects = self.objects(rows)
        assert rows.features is not None and objects.features is not None
        self._add(objects.features, objects.logits)
        return replace(rows, logits=rows.features @ self._prototypes().T)

    @torch.no_grad()
    def update_bn(self, images: Batch) -> None:
        super().update_bn(images)
        self.model.head().replace(self._prototypes())

    def _add(self, features: Tensor, logits: Tensor) -> None:
        features = torch.cat([self.features, F.normalize(features)])
        entropy = torch.cat([self.entropy, torch.special.entr(logits.softmax(1)).sum(1)])
        labels = torch.cat([self.labels, logits.argmax(1)])
        order = entropy.argsort(stable=True)
        order = order[labels[order].argsort(stable=True)]
        class_starts = torch.searchsorted(labels[order], labels[order])
        kept = order[torch.arange(len(order), device=order.device) - class_starts < self.supports]
        self.features, self.entropy, self.labels = features[kept], entropy[kept], labels[kept]

    def _prototypes(self) -> Tensor:
        totals = self.features.new_zeros(len(self.model.classes), self.features.shape[1])
        return F.normalize(totals.index_add_(0, self.labels, self.features))
