"""Matching a model's classes with a dataset's, by name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch

from tta.data.names import ClassIndex
from tta.data.samples import IGNORE, Boxes, Category, Label
from tta.errors import InputError, some


def require_classes(wanted: Sequence[str], known: Sequence[str]) -> None:
    index = ClassIndex(known)
    if unknown := [name for name in wanted if name not in index]:
        raise InputError(
            f"The model does not know the dataset's classes {some(unknown)}; it knows "
            f"{some(known, 8)}. Rename its classes with checkpoint_classes=[...], or use a "
            "checkpoint that was trained on these."
        )


@lru_cache
def _table(old: tuple[str, ...], new: tuple[str, ...]) -> torch.Tensor:
    return torch.tensor(list(map(ClassIndex(new).get, old)))


def rename(label: Label, old: Sequence[str], new: Sequence[str]) -> Label:
    """Renumber a label's classes. Those missing from `new` are dropped, ignored or -1."""
    if tuple(old) == tuple(new):
        return label
    table = _table(tuple(old), tuple(new))
    if isinstance(label, Category):
        return replace(label, index=int(table[label.index]))
    if isinstance(label, Boxes):
        return replace(label, labels=table[label.labels])[table[label.labels] >= 0]
    lookup = torch.full((IGNORE + 1,), IGNORE, dtype=torch.uint8)
    lookup[: len(old)] = table.where(table >= 0, IGNORE)
    return lookup[label.long()]
