"""DeYO (Lee et al., ICLR 2024), https://arxiv.org/abs/2403.07366.

Departure: a pixel's row follows its patch through the shuffle.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from tta.data.images import resize, size_of
from tta.methods.common.optim import Losses
from tta.methods.online import Batch, Learner
from tta.models.norms import norm_parameters
from tta.models.rows import Rows
from tta.tasks import DETECTION
from tta.utils.options import Fraction, Pattern

WEIGHT_MARGIN = 0.4  # The share of the highest entropy at which the entropy weight is 1.


@dataclass(eq=False, kw_only=True)
class DeYO(Learner):
    """Lower the entropy of rows that are confident, and whose class depends on shape."""

    margin: Fraction  # Of the highest possible entropy.
    min_drop: Fraction  # By how much shuffling must lower the predicted class's probability.
    patches: PositiveInt  # Along each side.
    frozen_layers: Pattern | None

    refuses: ClassVar = {
        DETECTION: "shuffling patches leaves a small object whole, and a large one with no box."
    }

    compares_classes = True
    state_attributes = ()

    def trained(self) -> list[nn.Parameter]:
        return norm_parameters(self.model.network, self.frozen_layers)

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(images)
        max_entropy = math.log(len(self.model.classes))
        objects = self.objects(rows)
        confident = objects[objects.entropy() < self.margin * max_entropy]
        if not len(confident):
            return rows, {}
        drop = self._drop(images, confident.detach())
        kept = drop > self.min_drop
        if not kept.any():
            return rows, {}
        entropy = confident.entropy()[kept]
        weights = (WEIGHT_MARGIN * max_entropy - entropy.detach()).exp() + drop[kept].exp()
        return rows, {"entropy": (weights * entropy).mean()}

    @torch.no_grad()
    def _drop(self, images: Batch, confident: Rows) -> Tensor:
        occupied, like = confident.occupied()
        orders = torch.rand(len(occupied), self.patches**2).argsort(1)
        views = [shuffle(images[i], order) for i, order in zip(occupied, orders, strict=True)]
        shuffled = self.model(views, like=shuffle_regions(like, orders.to(like.image.device)))
        best, label = confident.probs().max(1, keepdim=True)
        return (best - shuffled.probs().gather(1, label))[:, 0]


def shuffle(image: Tensor, order: Tensor) -> Tensor:
    """Put patch `order[i]` of a square grid in position i."""
    count = math.isqrt(len(order))
    width, height = (max(1, side // count) for side in size_of(image))
    grid = resize(image, (width * count, height * count)).reshape(3, count, height, count, width)
    patches = grid.transpose(2, 3).flatten(1, 2)[:, order].unflatten(1, (count, count))
    return resize(patches.transpose(2, 3).reshape(3, height * count, -1), size_of(image))


def shuffle_regions(rows: Rows, orders: Tensor) -> Rows:
    """Move each row's region with the patch that holds its centre."""
    count = math.isqrt(orders.shape[1])
    old = ((rows.regions[:, :2] + rows.regions[:, 2:]) / 2 * count).long()
    position = orders.argsort(1)[rows.image, old[:, 1] * count + old[:, 0]]
    new = torch.stack([position % count, position // count], 1)
    return replace(rows, regions=rows.regions + ((new - old) / count).repeat(1, 2))
