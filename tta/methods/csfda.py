"""C-SFDA (Karim et al., CVPR 2023), https://arxiv.org/abs/2303.17132.

Departures: the release is offline, so on a stream the rate is constant and the teacher's plain view
is scored. InfoNCE takes its negatives from the batch.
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
    """Rows that are surer and steadier than the mean, and a few for each class that has none."""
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
    """Learn reliable pseudo-labels first, and the others' logits more as time passes."""

    compares_classes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.views = Views.of(self.model)
        self.reliable_weight, self.contrast_weight = 1.0, 0.5

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        with torch.no_grad():
            rows = self.model(images)
            if not len(objects := self.objects(rows)):
                return rows, {}
            like = replace(objects, features=None)
            others = 2 * [self.views.weak, self.views.strong]
            seen = [objects, *(forward_view(self.model, images, like, view) for view in others)]
        logits = torch.stack([view.logits for view in seen])
        spread, confidence = torch.std_mean(logits.softmax(2).amax(2), 0)
        logits = logits.mean(0)
        sure = reliable(logits, confidence, spread)
        labels = logits[sure].argmax(1)
        balance = 1 / labels.bincount(minlength=logits.shape[1]).clamp(min=1).float()

        first, second = (
            forward_view(self.student, images, objects, self.views.strong) for _ in range(2)
        )
        queries, keys = unit_features(first[~sure]), unit_features(second[~sure])
        is_other = ~torch.eye(len(keys), dtype=torch.bool, device=keys.device)
        distances = (first.logits - logits)[~sure].square().mean(1)
        losses = {
            "classes": self.reliable_weight * F.cross_entropy(first.logits[sure], labels, balance),
            "logits": (1 - self.reliable_weight) * weighted_mean(distances),
            "contrast": self.contrast_weight * info_nce(queries, keys, keys, is_other),
        }
        ease = float((confidence.mean() / spread.mean()).nan_to_num(math.inf))
        self.reliable_weight *= 1 - 0.001 * math.exp(-ease)
        self.contrast_weight *= math.exp(-1e-4)
        return rows, losses
