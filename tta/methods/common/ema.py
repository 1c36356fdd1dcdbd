"""Copies of a model: frozen, or the exponential moving average (EMA) of a student."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tta.methods.online import Batch, Learner
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.utils.options import Fraction


def frozen_copy(model: Adapter) -> Adapter:
    return deepcopy(model).requires_grad_(False)


@torch.no_grad()
def move_towards(tensors: Iterable[Tensor], targets: Iterable[Tensor], share: float) -> None:
    torch._foreach_lerp_(list(tensors), list(targets), share)


def ema_update(teacher: Adapter, student: Adapter, momentum: float) -> None:
    """Only parameters are averaged. A teacher's norm statistics come from its own passes."""
    move_towards(teacher.parameters(), student.parameters(), 1 - momentum)


@dataclass(eq=False, kw_only=True)
class MeanTeacher(Learner):
    """`self.model` predicts, and is the EMA of a student that gradients train."""

    momentum: Fraction

    def make_student(self) -> Adapter:
        return frozen_copy(self.model)

    def trained(self) -> list[nn.Parameter]:
        return list(self.student.parameters())

    def learn(self, images: Batch) -> Rows:
        rows = super().learn(images)
        ema_update(self.model, self.student, self.momentum)
        return rows
