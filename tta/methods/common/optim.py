"""An optimiser that no NaN can reach."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, cast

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
            else torch.optim.SGD(settings, momentum=0.9, nesterov=optimizer != "sgd", fused=True)
        )
        self.title, self.steps = title, 0
        # Counts and sums stay on the device, so that a step need not wait for it.
        self.skipped, self.before_skipping = self.parameters[0].new_zeros(2).unbind()
        self.history: dict[str, Tensor] = {}  # Each loss's sum and count.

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
        trained = [parameter for parameter in self.parameters if parameter.grad is not None]
        values = torch.stack([loss.detach() for loss in losses.values()])
        size = nn.utils.get_total_norm([cast(Tensor, parameter.grad) for parameter in trained])
        is_finite = (values.sum() + size).isfinite().float()
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group["factor"]
        for parameter in trained if isinstance(self.optimizer, torch.optim.SGD) else ():
            if not self.optimizer.state[parameter]:  # A skipped first step would leave garbage.
                self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        # A fused optimiser skips the step on this flag, as it does for torch's GradScaler.
        vars(self.optimizer)["found_inf"] = 1 - is_finite
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.skipped = self.skipped + 1 - is_finite
        self.before_skipping = self.before_skipping + (self.skipped == 0)
        for name, value in zip(losses, values.nan_to_num() * is_finite, strict=True):
            self.history[name] = self.history.get(name, 0) + torch.stack([value, is_finite])

    def drain(self) -> dict[str, float]:
        """The mean of each loss since the last call."""
        sums, self.history = {name: pair.tolist() for name, pair in self.history.items()}, {}
        return {f"{self.title}/{name}": total / n for name, (total, n) in sums.items() if n}

    def warnings(self) -> list[str]:
        if not self.skipped:
            return []
        return [
            f"Skipped {self.skipped:.0f} of {self.steps} {self.title} steps, first step "
            f"{self.before_skipping + 1:.0f}, because the loss or its gradient was not finite."
        ]
