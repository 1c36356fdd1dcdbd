"""What every method is, and the gradient descent that they share."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from tta.errors import InputError
from tta.models.adapter import Adapter
from tta.progress import progress

WARMUP = 0.2  # Adam's first steps are its largest and least informed.
Epochs = Iterator[dict[str, float]]  # Values to log, after each epoch.


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    anneal: bool = False  # Whether the rate rises from zero and falls back to it, linearly.

    def rate(self, done: float) -> float:
        """The rate when a fraction of the steps is done."""
        return self.lr * (min(done / WARMUP, (1 - done) / (1 - WARMUP)) if self.anneal else 1)


class Method:
    """Adapts `self.model`. A method sees images and rows, never a task's name or a config."""

    # What it needs beyond the model and unlabelled images. `fit` gets these as keywords.
    uses: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: Adapter, batch_size: int) -> None:
        self.model = model.eval()  # Dropout would only add noise to the pseudo-labels.
        self.batch_size = batch_size
        self.warnings: list[str] = []

    def fit(self, images: Sequence[Tensor], **granted: Any) -> Epochs:
        """Adapt on a pool of `(3, H, W)` uint8 images, yielding after each epoch."""
        raise NotImplementedError

    def descend(
        self,
        title: str,
        model: nn.Module,
        parameters: Iterable[nn.Parameter],
        losses: Callable[[list[int]], dict[str, Tensor]],
        images: Sequence[Tensor],
        schedule: Schedule,
    ) -> Epochs:
        """Minimise the sum of `losses(indices)` with Adam; the rest of `model` is frozen.

        A step whose loss or gradient is not finite is skipped, and reaches neither the weights
        nor the optimiser.
        """
        epochs = schedule.epochs
        model.requires_grad_(False)
        trained = [parameter.requires_grad_() for parameter in parameters]
        optimizer = torch.optim.Adam(trained, fused=True)
        steps = epochs * math.ceil(len(images) / self.batch_size)
        step, skipped = 0, []
        for epoch in range(1, epochs + 1):
            history = defaultdict(list)
            batches = torch.randperm(len(images)).split(self.batch_size)
            for batch in progress(batches, f"{title} {epoch}/{epochs}", unit="batch"):
                optimizer.param_groups[0]["lr"] = schedule.rate((step + 0.5) / steps)
                step += 1
                # Images of one size run together.
                terms = losses(sorted(batch.tolist(), key=lambda index: images[index].shape))
                loss = torch.stack(list(terms.values())).sum()
                loss.backward()
                gradients = [p.grad for p in trained if p.grad is not None]
                if (loss + nn.utils.get_total_norm(gradients)).isfinite():
                    optimizer.step()
                    for name, term in terms.items():
                        history[f"{title}/{name}"].append(term.item())
                else:
                    skipped.append(step)
                optimizer.zero_grad()
            yield {f"{title}/epoch": epoch} | {name: fmean(v) for name, v in history.items()}
        if skipped:
            self.warnings.append(
                f"Skipped {len(skipped)} of {steps} {title} steps, first step {skipped[0]}, "
                "because the loss or its gradient was not finite."
            )


def trainable(module: nn.Module, model: Adapter, frozen: float) -> list[nn.Parameter]:
    """The parameters of `module`, less the first `frozen` share of those in `model`'s encoder."""
    encoder = list(model.encoder().parameters())
    early = set(encoder[: round(frozen * len(encoder))])
    return [parameter for parameter in module.parameters() if parameter not in early]


def require_layers(found: Sequence[object], method: Method, kind: str) -> None:
    if not found:
        raise InputError(
            f"{type(method).__name__} adapts {kind}, and this model has none. Choose method=test."
        )
