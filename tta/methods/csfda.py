"""C-SFDA (Karim et al., CVPR 2023), https://arxiv.org/abs/2303.17132.

Departures: the release is offline, so on a stream the rate is constant and the teacher is scored
without augmentation. InfoNCE takes its negatives from the batch.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.methods.common.augment import Views
from tta.methods.common.ema import MeanTeacher
from tta.methods.common.losses import info_nce
from tta.methods.common.memory_bank import unit_features
from tta.methods.common.optim import Losses
from tta.methods.online import Batch, forward_view
from tta.models.rows import Rows, weighted_mean


def reliable(logits: Tensor, confidence: Tensor, spread: Tensor) -> Tensor:
    """Rows of above-average confidence and consistency, and a few for each class that has none."""
    chosen = (confidence > confidence.mean()) & (spread < spread.mean())
    gap = -logits.topk(2).values.diff()[:, 0]
    chosen |= (gap > gap[~chosen].mean()) & (spread < spread[~chosen].mean())
    labels = logits.argmax(1)
    counts = labels[chosen].bincount(minlength=logits.shape[1])
    fewest = int(counts[counts > 0].min()) if chosen.any() else 1
    for label in labels[counts[labels] == 0].unique():
        members = (labels == label).nonzero()[:, 0]
        chosen[members[confidence[members].argsort(descending=True)[:fewest]]] = True
    return chosen


@dataclass(eq=False, kw_only=True)
class CSFDA(MeanTeacher):
    """Learn reliable pseudo-labels first, and the augmentations' logits more as time passes."""

    compares_classes = True
    state_attributes = ("reliable_weight", "contrast_weight")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.views = Views.of(self.model)
        self.reliable_weight = 1.0
        self.contrast_weight = 0.5

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        with torch.no_grad():
            rows = self.model(images)
            if not len(objects := self.objects(rows)):
                return rows, {}
            like = replace(objects, features=None)
            augmentations = 2 * [self.views.weak, self.views.strong]
            predictions = [
                objects,
                *(forward_view(self.model, images, like, view) for view in augmentations),
            ]
        logits = torch.stack([view.logits for view in predictions])
        spread, confidence = torch.std_mean(logits.softmax(2).amax(2), 0)
        logits = logits.mean(0)
        is_reliable = reliable(logits, confidence, spread)
        labels = logits[is_reliable].argmax(1)
        balance = 1 / labels.bincount(minlength=logits.shape[1]).clamp(min=1).float()

        first, second = (
            forward_view(self.student, images, objects, self.views.strong) for _ in range(2)
        )
        queries, keys = unit_features(first[~is_reliable]), unit_features(second[~is_reliable])
        is_other = ~torch.eye(len(keys), dtype=torch.bool, device=keys.device)
        distances = (first.logits - logits)[~is_reliable].square().mean(1)
        losses = {
            "classes": self.reliable_weight
            * F.cross_entropy(first.logits[is_reliable], labels, balance),
            "logits": (1 - self.reliable_weight) * weighted_mean(distances),
            "contrast": self.contrast_weight * info_nce(queries, keys, keys, is_other),
        }
        ease = float((confidence.mean() / spread.mean()).nan_to_num(math.inf))
        self.reliable_weight *= 1 - 0.001 * math.exp(-ease)
        self.contrast_weight *= math.exp(-1e-4)
        return rows, losses
