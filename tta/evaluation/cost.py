"""Measuring what a method holds, and how many passes it makes."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from tta.methods.common.optim import Trainer
from tta.methods.online import Batch, OnlineMethod
from tta.models.rows import Rows


class Meter:
    """Counts the passes of a stream's steps. A guide's forward pass counts as one too."""

    def __init__(self) -> None:
        self.images = self.forwarded = self.steps = self.backwards = 0

    def step(self, method: OnlineMethod, images: Batch) -> Rows:
        counter = method.model.counter
        forwarded_before = counter.images
        parameters = method.optimized_parameters()
        with parameters[0].register_hook(self._count_backward) if parameters else nullcontext():
            rows = method.step(images)
        self.images += len(images)
        self.forwarded += counter.images - forwarded_before
        self.steps += 1
        return rows

    def _count_backward(self, gradient: Tensor) -> None:
        self.backwards += 1

    def cost(self, method: OnlineMethod) -> dict[str, float]:
        """`memory` counts the values in banks and other state, without the optimiser's."""
        held = {id(tensor): tensor for tensor in _tensors(method.live_state())}.values()
        parameters = sum(t.numel() for t in held if isinstance(t, nn.Parameter))
        return {
            "parameters": parameters + method.guide_parameter_count(),
            "memory": sum(t.numel() for t in held if not isinstance(t, nn.Parameter)),
            "forward_passes": self.forwarded / self.images,
            "backward_passes": self.backwards / self.steps,
        }


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, nn.Module):
        yield from value.parameters()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
    elif hasattr(value, "state_dict") and not isinstance(value, Trainer | Optimizer | type):
        yield from _tensors(value.state_dict())
