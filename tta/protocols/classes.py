"""Matching a model's classes with a dataset's, by name."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from tta.data.samples import IGNORE, Boxes, Label
from tta.errors import InputError, some


def require_classes(wanted: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in wanted if name.lower() not in map(str.lower, known)]:
        raise InputError(
            f"The model does not know the dataset's classes {some(unknown)}; it knows "
            f"{some(known, 8)}. Use a checkpoint that was trained on these classes."
        )


def rename(label: Label, old: Sequence[str], new: Sequence[str]) -> Label:
    """Renumber a label's classes. Those missing from `new` are dropped or ignored."""
    if tuple(old) == tuple(new):
        return label
    positions = {name.lower(): index for index, name in enumerate(new)}
    table = torch.tensor([positions.get(name.lower(), -1) for name in old])
    if isinstance(label, Boxes):
        return replace(label, labels=table[label.labels])[table[label.labels] >= 0]
    lookup = torch.full((IGNORE + 1,), IGNORE, dtype=torch.uint8)
    lookup[: len(old)] = table.where(table >= 0, IGNORE)
    return lookup[label.long()]
