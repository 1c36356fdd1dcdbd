"""Methods that adapt while they predict, one batch at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tta.methods.base import Method, require_layers
from tta.methods.common.optim import Losses, Optimizer, Trainer
from tta.methods.common.snapshot import restored, snapshot
from tta.methods.common.training import Epochs
from tta.models import norms
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.utils.batches import in_order
from tta.utils.options import Fraction

Batch = Sequence[Tensor]
FROZEN_BN = "BatchNorm was frozen in this model's training, so method.batch_share was taken as 0."
View = Callable[[Batch], Batch]


@dataclass(eq=False, kw_only=True)
class OnlineMethod(Method):
    """Has a `step`. Under the budget protocol it steps through the pool, and is then frozen."""

    batch_share: Fraction = 0.0  # How far BatchNorm follows each batch's own statistics.
    rows_per_image: PositiveInt = 256  # The most rows of one image that a loss or bank reads.
    epochs: PositiveInt = 1  # Passes over the pool, under the budget protocol.

    # The attributes that `state_dict` saves. Each subclass names those that it adds. If it names
    # nothing, not even `()`, every attribute is saved that is no option.
    state_attributes: ClassVar[tuple[str, ...]] = ("model", "notes")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.has_frozen_bn = self.batch_share > 0 and not norms.has_tracked_statistics(self.model)
        if self.has_frozen_bn:
            self.batch_share = 0.0  # Layers that were frozen in training break when they move.

    def start(self, **resources: Any) -> None:
        """Prepare for the first step, with what `uses` declares."""

    def step(self, images: Batch) -> Rows:
        """Adapt on a batch, and return the rows that count as its prediction."""
        raise NotImplementedError

    def update_bn(self, images: Batch) -> None:
        """Store statistics of the latest images, so that the model predicts well when frozen."""
        batches = in_order(images, self.batch_size, "Statistics")
        norms.blend_statistics(self.model, batches, self.batch_share)

    def pop_metrics(self) -> dict[str, float]:
        """The mean losses since the last call."""
        return {}

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"scoring": "before_update"}

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that steps change, without the options. Rollbacks use it too."""
        return snapshot(self.live_state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The method must have been started, on the same network."""
        names = self._declared_state()
        if self._saves_everything():
            names += [name for name in state if name not in names]
        for name in names:
            setattr(self, name, restored(getattr(self, name, None), state[name], self.model.device))

    def live_state(self) -> dict[str, Any]:
        """The objects that `state_dict` copies, by name."""
        names = self._declared_state()
        if self._saves_everything():
            options = {option.name for option in fields(self)}
            names += [name for name in vars(self) if name not in options]
        return {name: getattr(self, name) for name in names}

    def _declared_state(self) -> list[str]:
        classes = reversed(type(self).__mro__)
        return [name for kind in classes for name in kind.__dict__.get("state_attributes", ())]

    def _saves_everything(self) -> bool:
        return "state_attributes" not in type(self).__dict__

    def optimized_parameters(self) -> Sequence[nn.Parameter]:
        """Those that its steps compute gradients for. The cost counts backward passes on them."""
        return []

    def guide_parameter_count(self) -> int:
        """The size of a frozen helper model, which is no part of the state."""
        return 0

    def fit(self, images: Batch, **resources: Any) -> Epochs:
        self.start(**resources)
        for epoch in range(1, self.epochs + 1):
            for batch in self.shuffled(images, f"Epoch {epoch}/{self.epochs}"):
                self.step([images[index] for index in batch])
            yield {"epoch": epoch} | self.pop_metrics()
        self.update_bn(images)

    def statistics(self, *models: Adapter, track: bool = False) -> AbstractContextManager[None]:
        """The norm mode of a pass. `track` applies where batch statistics replace stored ones."""
        if self.has_frozen_bn and FROZEN_BN not in self.notes:
            self.notes.append(FROZEN_BN)
        if self.batch_share == 1:
            return norms.batch_statistics(nn.ModuleList(models), track)
        return norms.mixed_statistics(nn.ModuleList(models), self.batch_share)

    def objects(self, rows: Rows) -> Rows:
        """What a classifier's formula reads: a sample of the foreground rows."""
        return rows[rows.sample(self.rows_per_image)].classes()


@dataclass(eq=False, kw_only=True)
class Learner(OnlineMethod):
    """Takes one gradient step for each batch. By default it trains norm layers only."""

    lr: PositiveFloat
    full_batch: PositiveInt | None = None  # Below this batch size, `lr` shrinks in proportion.
    optimizer: Optimizer = "nesterov"
    weight_decay: NonNegativeFloat = 0.0
    lr_factors: Mapping[str, PositiveFloat] = field(default_factory=dict)
    scoring: Literal["before_update", "after_update"] = "before_update"
    # Whether training passes update the stored statistics, and scoring afterwards uses those.
    running_statistics: bool = False

    state_attributes: ClassVar[tuple[str, ...]] = ("student", "trainer")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_share != 1 or self.scoring != "after_update":
            self.running_statistics = False
        self.lr *= min(1, self.batch_size / (self.full_batch or 1))
        self.student = self.make_student()
        self.trainer = self.make_trainer()

    def make_student(self) -> Adapter:
        """The model that gradients train, if it is not the one that predicts."""
        return self.model

    def make_trainer(self) -> Trainer:
        parameters = self.trained()
        require_layers(parameters, self, "the learnt scales and shifts of norm layers")
        title = type(self).__name__.lower()
        return Trainer(
            title, self.student, parameters, self.optimizer, self.weight_decay, self.lr_factors
        )

    def trained(self) -> list[nn.Parameter]:
        return norms.norm_parameters(self.student)

    def optimized_parameters(self) -> Sequence[nn.Parameter]:
        return self.trainer.parameters

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        """The batch's rows before the update, and the terms to lower; none skips the update."""
        raise NotImplementedError

    def learn(self, images: Batch) -> Rows:
        rows, losses = self.losses(images)
        self.trainer.set_lr(self.lr)
        self.trainer.step(losses)
        return rows

    def step(self, images: Batch) -> Rows:
        track = self.running_statistics
        with torch.enable_grad(), self.statistics(self.model, self.student, track=track):
            rows = self.learn(images).detach()
        if self.scoring == "before_update":
            return rows
        with torch.no_grad(), nullcontext() if track else self.statistics(self.model):
            return self.model(images)

    def update_bn(self, images: Batch) -> None:
        if not self.running_statistics:
            super().update_bn(images)

    def pop_metrics(self) -> dict[str, float]:
        return self.trainer.pop_metrics()

    def facts(self) -> dict[str, Any]:
        return {"scoring": self.scoring}

    @property
    def warnings(self) -> list[str]:
        return self.notes + self.trainer.warnings()


def forward_view(model: Adapter, images: Batch, objects: Rows, view: View) -> Rows:
    """The same objects in another view. Only the images that hold one are run."""
    if not len(objects):
        return objects
    occupied, like = objects.occupied()
    return model(view([images[index] for index in occupied]), like=like).classes()
