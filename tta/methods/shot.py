"""SHOT (Liang et al., ICML 2020), https://arxiv.org/abs/2002.08546.

The online form is that of TTAB (Zhao et al., ICML 2023). Departures: pseudo-labels are made in the
same norm mode as training. With one class, a row is an object or not, with no diversity term.
"""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from tta.methods.common.losses import diversity, hard_cross_entropy
from tta.methods.common.optim import Losses
from tta.methods.common.pool_learner import PoolLearner
from tta.methods.online import Batch
from tta.models.rows import Rows, weighted_mean
from tta.utils.options import Fraction


def centroid_labels(features: Tensor, probs: Tensor) -> Tensor:
    """Each row's nearest class centroid by cosine: once from the scores, then from those labels.

    A class that no row has gets no centroid.
    """
    features, labels = F.normalize(F.pad(features, (0, 1), value=1)), probs.argmax(1)
    for _ in range(2):
        similarity = features @ F.normalize(probs.T @ features).T
        is_empty = labels.bincount(minlength=probs.shape[1]) == 0
        labels = similarity.masked_fill(is_empty, -torch.inf).argmax(1)
        probs = torch.zeros_like(probs).scatter_(1, labels[:, None], 1)
    return labels


@dataclass(eq=False, kw_only=True)
class SHOT(PoolLearner):
    """Train the encoder for confident and diverse predictions under the frozen head."""

    label_weight: NonNegativeFloat
    confidence: Fraction  # On a stream, rows above this are their own pseudo-labels.

    picks_one_class = True
    state_attributes = ()

    def trained(self) -> list[nn.Parameter]:
        return list(self.model.encoder().parameters())

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(images)
        objects = self.objects(rows)
        confident = objects[objects.probs().amax(1) > self.confidence]
        return rows, self._terms(objects, hard_cross_entropy(confident, confident.logits.argmax(1)))

    def survey(self, pool: Rows) -> None:
        assert pool.features is not None
        self.labels = centroid_labels(pool.features, pool.probs())

    def pool_losses(self, objects: Rows, positions: Tensor, done: float) -> Losses:
        return self._terms(objects, hard_cross_entropy(objects, self.labels[positions]))

    def _terms(self, objects: Rows, label_loss: Tensor) -> Losses:
        return {
            "entropy": weighted_mean(objects.entropy()),
            "diversity": diversity(objects.probs()) * (len(self.model.classes) > 1),
            "labels": self.label_weight * label_loss,
        }
