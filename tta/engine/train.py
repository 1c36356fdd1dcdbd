"""Supervised training of a source model, resumable at any step."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from tta.data.images import Images
from tta.data.transforms import Scales
from tta.engine import distributed
from tta.models.adapter import Adapter
from tta.models.norms import batch_norms, batch_statistics
from tta.tasks import task_named
from tta.tasks.training_views import Targets, labelled_views
from tta.utils.errors import InputError
from tta.utils.files import atomic
from tta.utils.options import Fraction
from tta.utils.progress import progress

SAVE_SECONDS = 30
ESTIMATE_SECONDS = 5  # How long training runs before its speed is trusted.
# The CPU generator keeps 32 bits of a seed. The golden ratio spreads runs' steps far apart in them.
SEED_STRIDE = 0x9E3779B1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    epochs: PositiveInt
    batch_size: PositiveInt
    optimizer: Literal["sgd", "adamw"]
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    scales: Scales
    batch_statistics: bool  # Otherwise BatchNorm is frozen, scale and shift included.
    seed: NonNegativeInt
    images_per_pass: PositiveInt | None = None  # Gradients add up to a batch, to save memory.
    crop: tuple[PositiveInt, PositiveInt] | None = None
    warmup: Fraction = 0.02
    drops: tuple[Fraction, ...] | None = None  # When the rate falls tenfold; null for a cosine.
    clip: PositiveFloat | None = None
    lr_factors: dict[str, NonNegativeFloat] | None = None  # By part of a name; 0 freezes.

    def rate(self, done: float) -> float:
        """The share of `lr` in use when a fraction of training is done."""
        if done < self.warmup:
            return done / self.warmup
        if self.drops is None:
            return (1 + math.cos(math.pi * done)) / 2
        return 0.1 ** sum(done >= drop for drop in self.drops)


def _optimizer(model: Adapter, recipe: Recipe) -> torch.optim.Optimizer:
    model.requires_grad_(True)
    if not recipe.batch_statistics:
        for norm in batch_norms(model).values():
            norm.requires_grad_(False)
    for part in recipe.lr_factors or {}:
        if not any(part in name for name, _ in model.network.named_parameters()):
            raise InputError(
                f"No weight's name contains {part}. Correct architecture.training.lr_factors."
            )
    groups: dict[float, list[torch.nn.Parameter]] = {}
    for name, parameter in [*model.network.named_parameters(), *model.attached.named_parameters()]:
        factor = next((f for part, f in (recipe.lr_factors or {}).items() if part in name), 1.0)
        if parameter.requires_grad_(parameter.requires_grad and factor > 0).requires_grad:
            groups.setdefault(factor, []).append(parameter)
    settings = [
        {"params": parameters, "peak_lr": recipe.lr * factor, "weight_decay": recipe.weight_decay}
        for factor, parameters in groups.items()
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=0.9, fused=True)
    return torch.optim.AdamW(settings, fused=True)


def _batches(count: int, recipe: Recipe) -> Iterator[list[int]]:
    generator = torch.Generator().manual_seed(recipe.seed)
    for _ in range(recipe.epochs):
        for batch in torch.randperm(count, generator=generator).split(recipe.batch_size):
            yield batch.tolist()


class _Estimate:
    """Logs the time that training will take, once. The first pass only warms up."""

    def __init__(self) -> None:
        self.start: tuple[float, int] | None = None
        self.said = False

    def update(self, images_left: int) -> None:
        if self.start is None:
            self.start = time.monotonic(), images_left
        seconds, done = time.monotonic() - self.start[0], self.start[1] - images_left
        if not self.said and done and seconds >= ESTIMATE_SECONDS:
            left = timedelta(seconds=round(images_left * seconds / done))
            log.info("Estimated time left: %s, at %.2f images a second.", left, done / seconds)
            self.said = True


def _read_snapshot(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (EOFError, OSError, RuntimeError, UnpicklingError):
        log.warning("%s is damaged, so training starts again.", path)
        return None


def train(
    model: Adapter,
    images: Images,
    recipe: Recipe,
    snapshot: Path,
    record: Callable[[dict[str, float]], None],
    extra_loss: Callable[[Adapter, Sequence[Tensor]], Tensor] | None = None,
) -> None:
    """Train in place, going on from `snapshot` if there is one. Resuming changes no weight."""
    optimizer, first = _optimizer(model, recipe), 0
    if state := _read_snapshot(snapshot):
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first = state["step"]
        log.info("Resuming after step %d.", first)
    task = task_named(model.task)
    labels = Targets(task, images)
    batches = list(_batches(len(images), recipe))
    total, seen = sum(map(len, batches)), sum(map(len, batches[:first]))
    estimate, saved = _Estimate(), time.monotonic()
    norm_mode = batch_statistics(model, track=True) if recipe.batch_statistics else nullcontext()
    rank, processes = distributed.rank(), distributed.size()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    model.train()
    with norm_mode, progress(None, "Source training", total=total, initial=seen, unit="img") as bar:
        for step, batch in enumerate(batches[first:], start=first + 1):
            torch.manual_seed((recipe.seed * SEED_STRIDE + step + rank * len(batches)) % 2**32)
            mean_loss, own = 0.0, torch.tensor(batch[rank::processes])
            for part in own.split(recipe.images_per_pass or len(batch)) if len(own) else ():
                pairs = [(images[index], labels[index]) for index in part.tolist()]
                views, targets = labelled_views(task, pairs, recipe.scales, recipe.crop)
                loss = model.loss(views, targets) + (extra_loss(model, views) if extra_loss else 0)
                (loss * len(part) / len(batch)).backward()
                mean_loss += loss.item() * len(part) / len(batch)
                seen += len(part) * processes
                bar.update(len(part) * processes)
                estimate.update(total - seen)
            mean_loss = distributed.add_up(trained, mean_loss)
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip or math.inf)
            if not math.isfinite(mean_loss + norm.item()):
                raise InputError(
                    f"Source training diverged at step {step}. Lower architecture.training.lr."
                )
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * recipe.rate((step - 0.5) / len(batches))
            optimizer.step()
            optimizer.zero_grad()
            bar.set_postfix(loss=f"{mean_loss:.3f}", refresh=False)
            record({"training/loss": mean_loss})
            if rank == 0 and time.monotonic() - saved >= SAVE_SECONDS:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                with atomic(snapshot) as scratch:
                    torch.save(state | {"step": step}, scratch)
                saved = time.monotonic()
    model.eval()
