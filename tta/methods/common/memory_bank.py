"""Banks of features and scores, and searches in them."""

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
        self.capacity, self.keys, self.values = capacity, keys, values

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
        best, positions = (x[:, skip:] for x in similarity.topk(min(count + skip, len(self))))
        found = best > -torch.inf
        return (self.values[positions] * found[..., None]).sum(1), found.sum(1, keepdim=True)
