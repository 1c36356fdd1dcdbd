"""Methods as a user of release 0.3.0 wrote them: with plain attributes, and no `state_dict`."""

from dataclasses import dataclass

import torch
from torch import nn

import tta


class RunningMean:
    def __init__(self):
        self.total, self.count = 0, 0

    def update(self, value):
        self.total, self.count = self.total + value, self.count + 1
        return self.total / self.count


@dataclass(eq=False, kw_only=True)
class CustomStep(tta.OnlineMethod):
    """Each of its attributes affects the next prediction."""

    lr: float = 0.01

    def start(self):
        self.steps = 0
        self.history = []
        self.by_name = {"prior": None}
        self.mean = RunningMean()
        self.calibration = nn.Linear(3, 3)
        self.weights = [*self.model.requires_grad_().parameters(), *self.calibration.parameters()]
        self.optimizer = torch.optim.Adam(self.weights, 1)

    @torch.enable_grad()
    def step(self, images):
        rows = self.model(images)
        self.steps += 1
        self.history.append(rows.probs().mean(0).detach())
        prior = self.mean.update(torch.stack(self.history).mean(0))
        if self.by_name["prior"] is not None:
            prior = prior.lerp(self.by_name["prior"], 0.5)
        self.by_name["prior"] = prior
        loss = rows.entropy().mean() + self.calibration(rows.probs() - prior).square().mean()
        self.optimizer.param_groups[0]["lr"] = self.lr / self.steps
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return rows.detach()


@dataclass(eq=False, kw_only=True)
class CustomLearner(tta.Learner):
    def start(self):
        self.recent = torch.rand(3)  # The name that ETA once had for a value of its own.

    def losses(self, images):
        rows = self.model(images)
        self.recent = self.recent.lerp(rows.probs().mean(0).detach(), 0.3)
        return rows, {"loss": rows.entropy().mean() + (rows.probs() @ self.recent).mean()}


CUSTOM = {"custom_step": CustomStep, "custom_learner": CustomLearner}
