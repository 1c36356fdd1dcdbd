"""Matching a model's classes with a dataset's, by name."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import torch

from tta.data.names import ClassIndex, normalised_name
from tta.data.samples import Benchmark
from tta.utils.errors import InputError, some


@lru_cache
def distinct_names(classes: tuple[str, ...]) -> tuple[str, ...]:
    """Outputs that share a name get their numbers: ImageNet has `crane (134)` and `crane (517)`."""
    counts = Counter(map(normalised_name, classes))
    return tuple(
        f"{name} ({index})" if counts[normalised_name(name)] > 1 else name
        for index, name in enumerate(classes)
    )


def require_classes(
    wanted: Sequence[str], known: Sequence[str], renaming: str = "checkpoint_classes=[...]"
) -> None:
    """`renaming` is the option that names the model's classes."""
    if tuple(wanted) == tuple(known):
        return
    distinct = distinct_names(tuple(known))
    index = ClassIndex(distinct)
    unknown = [name for name in distinct_names(tuple(wanted)) if name not in index]
    for name in unknown:
        pairs = zip(known, distinct, strict=True)
        if meanings := [
            repr(full) for own, full in pairs if normalised_name(own) == normalised_name(name)
        ]:
            raise InputError(
                f"The model has {len(meanings)} outputs called {name!r}, and the dataset's class "
                f"could mean any of them. Rename that class to {' or '.join(meanings[:4])}, after "
                f"the output's number, or rename the model's with {renaming}."
            )
    if unknown:
        raise InputError(
            f"The model does not know the dataset's classes {some(unknown)}; it knows "
            f"{some(distinct, 8)}. Rename its classes with {renaming}, or use a "
            "checkpoint that was trained on these."
        )


def names_of(benchmark: Benchmark) -> tuple[str, ...]:
    """The keys of the scores for each class."""
    return distinct_names(tuple(benchmark.classes))


@lru_cache
def class_table(old: tuple[str, ...], new: tuple[str, ...]) -> torch.Tensor:
    """For each of the `old` classes, its index among the `new` ones, or -1."""
    return torch.tensor(list(map(ClassIndex(distinct_names(new)).get, distinct_names(old))))
