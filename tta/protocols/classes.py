"""Matching a model's classes with a dataset's, by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch

from tta.data.names import ClassIndex, plain
from tta.data.samples import IGNORE, Boxes, Category, Label
from tta.errors import InputError, some


@lru_cache
def distinct_names(classes: tuple[str, ...]) -> tuple[str, ...]:
    """Outputs that share a name get their numbers: ImageNet has `crane (134)` and `crane (517)`."""
    counts = Counter(map(plain, classes))
    return tuple(
        f"{name} ({index})" if counts[plain(name)] > 1 else name
        for index, name in enumerate(classes)
    )


def require_classes(wanted: Sequence[str], known: Sequence[str]) -> None:
    if tuple(wanted) == tuple(known):
        return
    distinct = distinct_names(tuple(known))
    index = ClassIndex(distinct)
    unknown = [name for name in distinct_names(tuple(wanted)) if name not in index]
    for name in unknown:
        pairs = zip(known, distinct, strict=True)
        if meanings := [repr(full) for own, full in pairs if plain(own) == plain(name)]:
            raise InputError(
                f"The model has {len(meanings)} outputs called {name!r}, and the dataset's class "
                f"could mean any of them. Rename that class to {' or '.join(meanings[:4])}, after "
                "the output's number, or rename the model's with checkpoint_classes=[...]."
            )
    if unknown:
        raise InputError(
            f"The model does not know the dataset's classes {some(unknown)}; it knows "
            f"{some(distinct, 8)}. Rename its classes with checkpoint_classes=[...], or use a "
            "checkpoint that was trained on these."
        )


@lru_cache
def _table(old: tuple[str, ...], new: tuple[str, ...]) -> torch.Tensor:
    return torch.tensor(list(map(ClassIndex(distinct_names(new)).get, distinct_names(old))))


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
