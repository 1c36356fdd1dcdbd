"""RoTTA (Yuan et al., CVPR 2023), https://arxiv.org/abs/2303.13899.

Departures: no gradient flows through the norm statistics. An image with many rows is filed under
the class, and with the entropy, of their mean.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from tta.methods.common.augment import Views
from tta.methods.common.ema import MeanTeacher
from tta.methods.common.optim import Losses
from tta.methods.online import Batch
from tta.models.norms import mixed_statistics, norm_parameters
from tta.models.rows import Rows, weighted_mean


@dataclass(eq=False)
class Item:
    image: Tensor
    label: int
    uncertainty: float  # Entropy, as a share of the highest possible.
    arrival: int


class Memory:
    """Recent and confident images, balanced over the predicted classes."""

    def __init__(self, size: int, classes: int, device: torch.device | str = "cpu") -> None:
        self.size = size
        self.classes = classes
        self.device = device
        self.arrivals = 0
        self.items: list[Item] = []

    def staleness(self, item: Item) -> float:
        """From a half for a newcomer towards 1."""
        return 1 / (1 + math.exp((item.arrival - self.arrivals) / self.size))

    def offer(self, image: Tensor, label: int, uncertainty: float) -> None:
        def eviction_score(item: Item) -> float:
            return self.staleness(item) + item.uncertainty

        new = Item(image, label, uncertainty, self.arrivals)
        counts = Counter(item.label for item in self.items)
        if counts[label] >= self.size / self.classes:
            candidates = [item for item in self.items if item.label == label]
        elif len(self.items) >= self.size:
            candidates = [item for item in self.items if counts[item.label] == max(counts.values())]
        else:
            candidates = []
        self.items.append(new)
        if candidates:
            self.items.remove(max([new, *candidates], key=eviction_score))
        self.arrivals += 1

    def state_dict(self) -> dict[str, Any]:
        items = [
            {"image": i.image, "label": i.label, "uncertainty": i.uncertainty, "arrival": i.arrival}
            for i in self.items
        ]
        return {"size": self.size, "arrivals": self.arrivals, "items": items}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.size = state["size"]
        self.arrivals = state["arrivals"]
        self.items = [Item(**item) for item in state["items"]]
        for item in self.items:
            item.image = item.image.to(self.device)


@dataclass(eq=False, kw_only=True)
class RoTTA(MeanTeacher):
    """A student learns from its moving average, `self.model`, on a memory of the stream.

    `batch_share` is how far each training pass moves the stored statistics, for good.
    """

    memory_size: PositiveInt  # Also the number of images between updates.

    compares_classes = True
    state_attributes = ("memory",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.memory = Memory(self.memory_size, len(self.model.classes), self.model.device)
        self.view = Views.of(self.model).cotta

    def trained(self) -> list[nn.Parameter]:
        return norm_parameters(self.student)

    @torch.no_grad()
    def step(self, images: Batch) -> Rows:
        rows = self.model(images)
        for image, image_rows in zip(images, rows.split(), strict=True):
            objects = self.objects(image_rows)
            entropy = float(weighted_mean(objects.entropy())) / math.log(len(self.model.classes))
            self.memory.offer(image, int(objects.probs().sum(0).argmax()), entropy)
            if self.memory.arrivals % self.memory_size == 0:
                self._update()
        return rows if self.scoring == "before_update" else self.model(images)

    def _update(self) -> None:
        both = nn.ModuleList([self.model, self.student])
        self.memory.items.sort(key=lambda item: item.image.shape)
        with torch.enable_grad(), mixed_statistics(both, self.batch_share, track=True):
            self.learn([item.image for item in self.memory.items])

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        with torch.no_grad():
            rows = self.model(images)
        student = self.student(self.view(images), replace(rows, boxes=None, features=None))
        staleness = [self.memory.staleness(item) for item in self.memory.items]
        freshness = 1 - rows.logits.new_tensor(staleness)
        loss = weighted_mean(freshness[rows.image] * student.cross_entropy(rows))
        return rows, {"consistency": loss}

    def update_bn(self, images: Batch) -> None:
        """Its statistics are always the stored ones."""
