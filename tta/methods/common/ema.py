"""Copies of a model: frozen, or following a student as a moving average."""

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
def move_towards(own: Iterable[Tensor], other: Iterable[Tensor], share: float) -> None:
    torch._foreach_lerp_(list(own), list(other), share)


def follow(teacher: Adapter, student: Adapter, momentum: float) -> None:
    """Only parameters are averaged. A teacher's norm statistics come from its own passes."""
    move_towards(teacher.parameters(), student.parameters(), 1 - momentum)


@dataclass(eq=False, kw_only=True)
class MeanTeacher(Learner):
    """`self.model` predicts, and follows a student that gradients train."""

    momentum: Fraction

    def make_student(self) -> Adapter:
        return frozen_copy(self.model)

    def trained(self) -> list[nn.Parameter]:
        return list(self.student.parameters())

    def learn(self, images: Batch) -> Rows:
        rows = super().learn(images)
        follow(self.model, self.student, self.momentum)
        return rows
