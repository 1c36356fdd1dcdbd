"""An optimiser that no NaN can reach."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor, nn

Optimizer = Literal["adam", "sgd", "nesterov"]  # Both kinds of SGD have a momentum of 0.9.
Losses = dict[str, Tensor]


class Descent:
    """Trains `parameters`, and freezes the rest of `model`."""

    def __init__(
        self,
        title: str,
        model: nn.Module,
        parameters: Iterable[nn.Parameter],
        optimizer: Optimizer = "adam",
        weight_decay: float = 0.0,
        lr_factors: Mapping[str, float] | None = None,  # By a part of the weight's name.
    ) -> None:
        model.requires_grad_(False)
        self.parameters = [parameter.requires_grad_() for parameter in parameters]
        names: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}
        groups = defaultdict(list)
        for parameter in self.parameters:
            name = names.get(parameter, "")
            factors = (f for part, f in (lr_factors or {}).items() if part in name)
            groups[next(factors, 1.0)].append(parameter)
        settings = [
            {"params": group, "factor": factor, "weight_decay": weight_decay}
            for factor, group in groups.items()
        ]
        self.optimizer = (
            torch.optim.Adam(settings, fused=True)
            if optimizer == "adam"
            else torch.optim.SGD(settings, momentum=0.9, nesterov=optimizer == "nesterov")
        )
        self.title, self.steps = title, 0
        self.skipped: list[int] = []
        self.history: dict[str, list[float]] = defaultdict(list)

    def snapshot(self) -> list[Tensor]:
        """A copy of the trained weights as they are now."""
        return [parameter.detach().clone() for parameter in self.parameters]

    def step(self, losses: Losses, lr: float) -> None:
        """Lower the sum of `losses`. With none, nothing happens."""
        if losses:
            torch.stack(list(losses.values())).sum().backward()
            self.apply(losses, lr)

    def accumulate(self, parts: Iterable[Losses], count: int, lr: float) -> None:
        """One step on the mean of `count` parts, with only one part's graph in memory at a time."""
        means: Losses = defaultdict(lambda: torch.zeros(()))
        for losses in parts:
            (torch.stack(list(losses.values())).sum() / count).backward()
            for name, loss in losses.items():
                means[name] = means[name] + loss.detach() / count
        self.apply(means, lr)

    def apply(self, losses: Losses, lr: float) -> None:
        """Use the gradients that `losses` have left, unless something is not finite."""
        self.steps += 1
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        values = torch.stack([loss.detach() for loss in losses.values()])
        if (values.sum() + nn.utils.get_total_norm(gradients)).isfinite():
            for group in self.optimizer.param_groups:
                group["lr"] = lr * group["factor"]
            self.optimizer.step()
            for name, value in zip(losses, values.tolist(), strict=True):
                self.history[f"{self.title}/{name}"].append(value)
        else:
            self.skipped.append(self.steps)
        self.optimizer.zero_grad()

    def drain(self) -> dict[str, float]:
        """The mean of each loss since the last call."""
        history, self.history = self.history, defaultdict(list)
        return {name: fmean(values) for name, values in history.items()}

    def warnings(self) -> list[str]:
        if not self.skipped:
            return []
        return [
            f"Skipped {len(self.skipped)} of {self.steps} {self.title} steps, first step "
            f"{self.skipped[0]}, because the loss or its gradient was not finite."
        ]
