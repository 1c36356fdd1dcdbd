"""Banks of features and scores, and searches in them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.models.rows import Rows


def unit_features(rows: Rows) -> Tensor:
    assert rows.features is not None
    return F.normalize(rows.features)


class Bank:
    """Keys with their values, of which the oldest leave first."""

    def __init__(self, capacity: int, keys: Tensor, values: Tensor) -> None:
        self.capacity = capacity
        self.keys = keys
        self.values = values

    @classmethod
    def empty(cls, capacity: int, class_weight: Tensor) -> "Bank":
        """For unit features and their class probabilities."""
        classes, width = class_weight.shape
        return cls(capacity, class_weight.new_zeros(0, width), class_weight.new_zeros(0, classes))

    def __len__(self) -> int:
        return len(self.keys)

    def add(self, keys: Tensor, values: Tensor) -> None:
        self.keys = torch.cat([self.keys, keys.detach()])[-self.capacity :]
        self.values = torch.cat([self.values, values.detach()])[-self.capacity :]

    def state_dict(self) -> dict[str, Any]:
        return {"capacity": self.capacity, "keys": self.keys, "values": self.values}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.capacity = state["capacity"]
        self.keys = state["keys"].to(self.keys.device)
        self.values = state["values"].to(self.values.device)

    @torch.no_grad()
    def nearest(
        self, queries: Tensor, count: int, skip: int = 0, allowed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The sum of the values of each query's neighbours by cosine, and how many there are.

        The `skip` nearest are passed over. There may be fewer than `count`, or none.
        """
        similarity = queries @ self.keys.T
        if allowed is not None:
            similarity.masked_fill_(~allowed, -torch.inf)
        best, positions = similarity.topk(min(count + skip, len(self)))
        is_neighbour = best[:, skip:] > -torch.inf
        values = self.values[positions[:, skip:]] * is_neighbour[..., None]
        return values.sum(1), is_neighbour.sum(1, keepdim=True)
