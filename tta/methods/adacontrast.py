"""AdaContrast (Chen et al., CVPR 2022), online, https://arxiv.org/abs/2204.10377."""

from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from tta.methods.common.augment import Views
from tta.methods.common.ema import ema_update, frozen_copy
from tta.methods.common.losses import diversity, hard_cross_entropy, info_nce
from tta.methods.common.memory_bank import Bank, unit_features
from tta.methods.common.optim import Losses
from tta.methods.online import Batch, Learner, forward_view
from tta.models.rows import Rows
from tta.utils.options import Fraction


@dataclass(eq=False, kw_only=True)
class AdaContrast(Learner):
    """Learn the classes that a row's neighbours vote for, and contrast it with other classes."""

    momentum: Fraction
    neighbours: PositiveInt
    bank_size: PositiveInt  # Of the voting bank and of the queue of keys.
    warmup_rows: NonNegativeInt  # Until the bank has these, a row's own class is its label.

    compares_classes = True
    state_attributes = ("momentum_model", "bank", "queue")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.momentum_model = frozen_copy(self.model)
        self.views = Views.of(self.model)

    def start(self, **resources: Any) -> None:
        weight = self.model.head().weights()[0]
        self.bank = Bank.empty(self.bank_size, weight)
        keys = F.normalize(torch.randn(self.bank_size, weight.shape[1])).to(weight)
        labels = torch.randint(len(weight), (self.bank_size,)).to(weight.device)
        self.queue = Bank(self.bank_size, keys, labels)

    def trained(self) -> list[nn.Parameter]:
        return list(self.model.parameters())

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        weak = self.views.weak(images) if self.scoring == "after_update" else images
        with torch.no_grad(), self.statistics(self.momentum_model):
            rows = self.model(weak)
            objects = self.objects(rows)
            labels = self._vote(objects)
            ema_update(self.momentum_model, self.model, self.momentum)
            keys = unit_features(
                forward_view(self.momentum_model, images, objects, self.views.strong)
            )
            remembered = forward_view(self.momentum_model, weak, objects, list)
            self.bank.add(unit_features(remembered), remembered.probs())
        queries = forward_view(self.model, images, objects, self.views.strong)
        is_negative = labels[:, None] != self.queue.values
        losses = {
            "classes": hard_cross_entropy(queries, labels),
            "contrast": info_nce(unit_features(queries), keys, self.queue.keys, is_negative),
            "diversity": diversity(queries.probs()),
        }
        self.queue.add(keys, labels)
        if not len(objects):
            return rows, {}
        return rows, losses

    def _vote(self, objects: Rows) -> Tensor:
        if len(self.bank) < max(1, min(self.warmup_rows, self.bank_size)):
            return objects.logits.argmax(1)
        return self.bank.nearest(unit_features(objects), self.neighbours)[0].argmax(1)
