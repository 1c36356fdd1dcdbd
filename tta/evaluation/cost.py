"""Measuring what a method holds, and how many passes it makes."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from tta.methods.common.optim import Trainer
from tta.methods.guided import Guided
from tta.methods.online import Batch, Learner, OnlineMethod
from tta.models.rows import Rows


class Meter:
    """Counts the passes of a stream's steps. A guide's forward pass counts as one too."""

    def __init__(self) -> None:
        self.images = self.forwarded = self.steps = self.backwards = 0

    def step(self, method: OnlineMethod, images: Batch) -> Rows:
        seen = method.model.counter
        before, hook = seen.images, None
        if isinstance(method, Learner | Guided):
            hook = method.trainer.parameters[0].register_hook(self._count_backward)
        rows = method.step(images)
        if hook:
            hook.remove()
        self.images += len(images)
        self.forwarded += seen.images - before
        self.steps += 1
        return rows

    def _count_backward(self, gradient: Tensor) -> None:
        self.backwards += 1

    def cost(self, method: OnlineMethod) -> dict[str, float]:
        """`memory` counts the values in banks and other state, without the optimiser's."""
        held = {id(tensor): tensor for tensor in _tensors(vars(method))}.values()
        parameters = sum(t.numel() for t in held if isinstance(t, nn.Parameter))
        if isinstance(method, Guided):
            parameters += method.guide.load(method.model).parameters
        return {
            "parameters": parameters,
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
    elif type(value).__module__.startswith("tta.methods") and not isinstance(value, Trainer):
        yield from _tensors(vars(value))
