"""Copies of a model: frozen, or following a student as a moving average."""

from collections.abc import Iterable
from copy import deepcopy

import torch
from torch import Tensor

from tta.models.adapter import Adapter


def frozen_copy(model: Adapter) -> Adapter:
    return deepcopy(model).requires_grad_(False)


@torch.no_grad()
def move_towards(own: Iterable[Tensor], other: Iterable[Tensor], share: float) -> None:
    torch._foreach_lerp_(list(own), list(other), share)


def follow(teacher: Adapter, student: Adapter, momentum: float) -> None:
    """Only parameters are averaged. A teacher's norm statistics come from its own passes."""
    move_towards(teacher.parameters(), student.parameters(), 1 - momentum)
