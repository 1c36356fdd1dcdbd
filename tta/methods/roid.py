"""ROID (Marsden et al., WACV 2024), https://arxiv.org/abs/2306.00650."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.methods.common.augment import Views
from tta.methods.common.ema import move_towards
from tta.methods.common.losses import symmetric_cross_entropy
from tta.methods.common.optim import Losses
from tta.methods.online import Batch, Learner, forward_view
from tta.models.rows import Rows
from tta.utils.options import Fraction

MOMENTUM = 0.9
SHARPNESS = 3
CLIP = 0.99


def _stretched(values: Tensor) -> Tensor:
    """From 0 to 1, or all 0 if they are equal."""
    low, high = values.aminmax()
    return (values - low) / (high - low).clamp(min=1e-12)


@dataclass(eq=False, kw_only=True)
class ROID(Learner):
    """Learn from confident and diverse rows, while drifting back to the source weights."""

    source_momentum: Fraction
    prior_correction: bool

    compares_classes = True
    state_attributes = ("anchors", "mean_probs")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.view = partial(Views.of(self.model).cotta, noisy=False)
        self.anchors = self.trainer.copy_weights()
        classes = len(self.model.classes)
        self.mean_probs = torch.full((classes,), 1 / classes, device=self.model.device)

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(images)
        objects = self.objects(rows)
        if not len(objects):
            return rows, {}
        with torch.no_grad():
            probs = objects.probs()
            novelty = _stretched(1 - F.cosine_similarity(self.mean_probs[None], probs))
            kept = ~(novelty < novelty.mean())
            weights = (SHARPNESS * novelty * _stretched(-objects.entropy())).exp()[kept]
            weights /= len(objects) * self.batch_size / len(images)  # A short batch counts less.
            self.mean_probs = probs.mean(0).lerp(self.mean_probs, MOMENTUM)
        objects = objects[kept]
        clipped = objects.probs().clamp(max=CLIP)
        likelihood = -(clipped * (clipped / (1 - clipped) + 1e-5).log()).sum(1)
        augmented = forward_view(self.model, images, objects, self.view)
        consistency = symmetric_cross_entropy(augmented, objects)
        return rows, {"likelihood": weights @ likelihood, "consistency": weights @ consistency}

    def step(self, images: Batch) -> Rows:
        rows = super().step(images)
        return _corrected(rows) if self.prior_correction and len(rows) else rows

    def learn(self, images: Batch) -> Rows:
        rows = super().learn(images)
        move_towards(self.trainer.parameters, self.anchors, 1 - self.source_momentum)
        return rows


def _corrected(rows: Rows) -> Rows:
    """Scale the logits by the batch's smoothed class prior, as the authors' code does."""
    classes = rows.classes()
    prior = classes.probs().mean(0)
    smoothing = max(1 / len(rows), 1 / len(prior)) / prior.max()
    return rows.with_classes(classes.logits * (prior + smoothing) / (1 + smoothing * len(prior)))
