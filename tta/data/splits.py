"""Choosing the images that a run adapts on and scores."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tta.data.samples import Benchmark, Sample
from tta.errors import InputError

DEFAULT_BUDGET = 256


@dataclass(frozen=True)
class Split:
    source: Sequence[Sample]
    adapt: Sequence[Sample]
    scored: Sequence[Sample]


def draw_split(
    benchmark: Benchmark, split: Literal["test", "dev"], budget: int | None, seed: int
) -> Split:
    """Draw `budget` pool images. For one seed, a smaller budget is a subset of a larger one.

    `dev` scores the pool's second half and draws from its first. The halves are contiguous,
    because neighbouring frames of a drive are nearly the same picture.
    """
    pool, scored = list(benchmark.pool), list(benchmark.scored)
    if split == "dev":
        if len(pool) < 2:
            raise InputError("split=dev halves the pool, which holds one image. Add images.")
        pool, scored = pool[: len(pool) // 2], pool[len(pool) // 2 :]
    if budget is not None and budget > len(pool):
        halved = " with split=dev" if split == "dev" else ""
        raise InputError(
            f"budget={budget} is more than the {len(pool)} images in the pool{halved}. "
            f"Use budget={len(pool)} or less."
        )
    random.Random(seed).shuffle(pool)
    # A foggy pool shows the source's own scenes, and no scored scene may be trained on.
    held_out = {sample.label_path for sample in scored}
    source = [sample for sample in benchmark.source if sample.label_path not in held_out]
    return Split(source, pool[: budget or DEFAULT_BUDGET], scored)
