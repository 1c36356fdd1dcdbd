"""Optimiser steps that no NaN can reach, and that never wait for the device."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

Optimizer = Literal["adam", "sgd", "nesterov"]
Losses = dict[str, Tensor]
SGD_MOMENTUM = 0.9
SMALLEST_SIZE = 0.01  # Biases start at zero, and must move too.


def lr_factor(name: str, lr_factors: Mapping[str, float]) -> float:
    """The factor of the first key that is a part of the parameter's name, or else 1."""
    return next((factor for part, factor in lr_factors.items() if part in name), 1.0)


def relative_factors(model: nn.Module) -> dict[str, float]:
    """`lr_factors` under which Adam's steps are a share of each tensor's root mean square.

    One rate then suits models whose weights differ tenfold in size, as those of timm's recipes do.
    """
    sizes = {name: float(p.detach().square().mean().sqrt()) for name, p in model.named_parameters()}
    longest_first = sorted(sizes, key=len, reverse=True)  # So that each name finds itself.
    return {name: min(max(sizes[name], SMALLEST_SIZE), 1) for name in longest_first}


class Trainer:
    """Trains `parameters`, and freezes the rest of `model`.

    A parameter's rate is the product of `base_lr`, its entry in `lr_factors` and the schedule's
    value. Parameters that come without names get those that they have in `model`.
    """

    def __init__(
        self,
        title: str,
        model: nn.Module,
        parameters: Iterable[nn.Parameter] | Mapping[str, nn.Parameter],
        optimizer: Optimizer | Literal["adamw"] = "adam",
        weight_decay: float = 0.0,
        lr_factors: Mapping[str, float] | None = None,
        base_lr: float = 1.0,
        max_grad_norm: float | None = None,
    ) -> None:
        self.title = title
        self.kind = optimizer
        self.weight_decay = weight_decay
        self.lr_factors = lr_factors or {}
        self.base_lr = base_lr
        self.max_grad_norm = max_grad_norm
        model.requires_grad_(False)
        if not isinstance(parameters, Mapping):
            parameters = _named(parameters, model)
        self._trainable = dict(parameters)
        self._train_only(list(self._trainable))

        self.steps = 0
        # Counts and sums stay on the device, so that a step need not wait for it.
        self.skipped = self.parameters[0].new_zeros(())
        self.steps_before_skip = self.parameters[0].new_zeros(())
        self.loss_sums: dict[str, Tensor] = {}  # Each loss's sum and count.

    def _train_only(self, names: list[str]) -> None:
        self.names = names
        self.parameters = [self._trainable[name] for name in names]
        for parameter in self._trainable.values():
            parameter.requires_grad_(False)
        for parameter in self.parameters:
            parameter.requires_grad_(True)
        self._optimizer: torch.optim.Optimizer | None = None

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        """It is built at its first use. Until then `weight_decay` and `lr_factors` may change."""
        if self._optimizer is None:
            self._optimizer = self._build_optimizer()
        return self._optimizer

    def _build_optimizer(self) -> torch.optim.Optimizer:
        by_factor = defaultdict(list)
        for name, parameter in zip(self.names, self.parameters, strict=True):
            by_factor[lr_factor(name, self.lr_factors)].append(parameter)
        groups = [
            {"params": parameters, "factor": factor, "initial_lr": self.base_lr * factor}
            for factor, parameters in by_factor.items()
        ]
        options: dict[str, Any] = {"weight_decay": self.weight_decay, "fused": True}
        if self.kind == "adam":
            return torch.optim.Adam(groups, **options)
        if self.kind == "adamw":
            return torch.optim.AdamW(groups, **options)
        nesterov = self.kind == "nesterov"
        return torch.optim.SGD(groups, momentum=SGD_MOMENTUM, nesterov=nesterov, **options)

    def copy_weights(self) -> list[Tensor]:
        """The trained parameters as they are now."""
        return [parameter.detach().clone() for parameter in self.parameters]

    def set_lr(self, lr: float) -> None:
        """For a stream, which has no end and so no schedule."""
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group["factor"]

    def step(self, losses: Losses | Iterable[Losses]) -> None:
        """Lower the sum of `losses`. With none, nothing happens.

        Several parts add up their gradients, with only one part's graph in memory at a time.
        """
        parts = [losses] if isinstance(losses, dict) else losses
        totals: Losses = {}
        for part in parts:
            if part:
                torch.stack(list(part.values())).sum().backward()
            for name, loss in part.items():
                totals[name] = totals[name] + loss.detach() if name in totals else loss.detach()
        if totals:
            self.apply_gradients(totals)

    def apply_gradients(self, losses: Losses) -> None:
        """Use the gradients that `losses` have left, unless something is not finite."""
        trained = [parameter for parameter in self.parameters if parameter.grad is not None]
        norm = nn.utils.get_total_norm([cast(Tensor, parameter.grad) for parameter in trained])
        if self.max_grad_norm is not None:
            nn.utils.clip_grads_with_norm_(trained, self.max_grad_norm, norm)
        values = torch.stack([loss.detach() for loss in losses.values()])
        is_finite = (values.sum() + norm).isfinite().float()

        optimizer = self.optimizer
        if isinstance(optimizer, torch.optim.SGD):
            # If its first step is skipped, fused SGD leaves its momentum uninitialised.
            for parameter in trained:
                if not optimizer.state[parameter]:
                    optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        # A fused optimiser skips the step on this flag, as it does for torch's GradScaler.
        optimizer.found_inf = 1 - is_finite  # type: ignore[attr-defined]
        optimizer.step()
        optimizer.zero_grad()

        self.steps += 1
        self.skipped = self.skipped + 1 - is_finite
        self.steps_before_skip = self.steps_before_skip + (self.skipped == 0)
        for name, value in zip(losses, values.nan_to_num() * is_finite, strict=True):
            self.loss_sums[name] = self.loss_sums.get(name, 0) + torch.stack([value, is_finite])

    def pop_metrics(self) -> dict[str, float]:
        """The mean of each loss since the last call."""
        metrics = {}
        for name, sums in self.loss_sums.items():
            total, count = sums.tolist()
            if count:
                metrics[f"{self.title}/{name}"] = total / count
        self.loss_sums = {}
        return metrics

    def warnings(self) -> list[str]:
        if not self.skipped:
            return []
        return [
            f"Skipped {self.skipped:.0f} of {self.steps} {self.title} steps, first step "
            f"{self.steps_before_skip + 1:.0f}, because the loss or its gradient was not finite."
        ]

    def state_dict(self) -> dict[str, Any]:
        return {
            "parameters": self.names,
            "optimizer": self.optimizer.state_dict(),
            "steps": self.steps,
            "skipped": self.skipped,
            "steps_before_skip": self.steps_before_skip,
            "loss_sums": self.loss_sums,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state that trained only some of the parameters goes on training only those."""
        if unknown := set(state["parameters"]) - set(self._trainable):
            raise ValueError(f"it trains {min(unknown)}, which this method does not")
        if state["parameters"] != self.names:
            self._train_only(list(state["parameters"]))
        self.load_optimizer(state["optimizer"])
        device = self.skipped.device
        self.steps = state["steps"]
        self.skipped = state["skipped"].to(device)
        self.steps_before_skip = state["steps_before_skip"].to(device)
        self.loss_sums = {name: sums.to(device) for name, sums in state["loss_sums"].items()}

    def load_optimizer(self, state: Mapping[str, Any]) -> None:
        """torch checks neither the kind of optimiser nor the shapes of its moments."""
        groups = []
        for group, saved in zip(self.optimizer.param_groups, state["param_groups"], strict=True):
            if ("betas" in group) != ("betas" in saved):
                raise ValueError(f"its optimiser is not {self.kind}")
            groups.append(group | saved)
        self.optimizer.load_state_dict({"state": state["state"], "param_groups": groups})
        for parameter, moments in self.optimizer.state.items():
            if any(value.shape != parameter.shape for value in moments.values() if value.ndim):
                raise ValueError("its optimiser belongs to other parameters")


def _named(parameters: Iterable[nn.Parameter], model: nn.Module) -> dict[str, nn.Parameter]:
    names = {parameter: name for name, parameter in model.named_parameters()}
    return {
        names.get(parameter, f"#{position}"): parameter
        for position, parameter in enumerate(parameters)
    }
