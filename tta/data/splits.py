"""Choosing the images that a run adapts on and scores."""

import hashlib
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from tta.data.samples import Benchmark, Fault, Sample, by_domain
from tta.utils.errors import InputError

DEFAULT_BUDGET = 256
KEY_BYTES = 4096
Part = Literal["test", "dev"]


@dataclass(frozen=True)
class Split:
    source: Sequence[Sample]
    adapt: Sequence[Sample]
    scored: Sequence[Sample]

    @classmethod
    def of(cls, benchmark: Benchmark, adapt: Sequence[Sample], scored: Sequence[Sample]) -> "Split":
        """A foggy pool shows the source's own scenes, and no scored scene may be trained on."""
        held_out = {s.scene or s.path for s in scored} if benchmark.source else set()
        source = [s for s in benchmark.source if (s.scene or s.path) not in held_out]
        if benchmark.source and not source:
            raise InputError("Every source image is scored too. Choose another source or target.")
        return cls(source, adapt, scored)

    def record(self) -> dict[str, list[str]]:
        """The content of `split.json`."""
        parts = {"adapt": self.adapt, "scored": self.scored}
        names = {key: [sample.name for sample in part] for key, part in parts.items()}
        if len(by_domain(self.scored)) == 1:
            return names
        return names | {f"{key}_domains": [s.domain for s in part] for key, part in parts.items()}


def draw(count: int, budget: int | None, seed: int) -> list[int]:
    """The positions to adapt on. For one seed, a smaller budget is a subset of a larger one."""
    positions = list(range(count))
    random.Random(seed).shuffle(positions)
    return positions[: budget or DEFAULT_BUDGET]


def draw_split(
    benchmark: Benchmark, split: Part, budget: int | Literal["all"] | None, seed: int
) -> Split:
    """Draw `budget` pool images.

    `dev` scores the second half of each domain's pool and draws from the first. The halves are
    contiguous, because neighbouring frames of a drive are nearly the same picture.
    """
    pool, scored = list(benchmark.pool), list(benchmark.scored)
    if split == "dev":
        domains = by_domain(pool).values()
        if min(map(len, domains), default=0) < 2:
            raise InputError("split=dev halves the pool, which holds under two images. Add images.")
        pool = [sample for part in domains for sample in part[: len(part) // 2]]
        scored = [sample for part in domains for sample in part[len(part) // 2 :]]
    budget = len(pool) if budget == "all" else budget
    if budget is not None and budget > len(pool):
        halved = " with split=dev" if split == "dev" else ""
        raise InputError(
            f"budget={budget} is more than the {len(pool)} images in the pool{halved}. "
            f"Use budget={len(pool)} or less."
        )
    drawn = [pool[position] for position in draw(len(pool), budget, seed)]
    return Split.of(benchmark, drawn, scored)


def content_key(sample: Sample) -> bytes:
    """Equal for copies of one file, and quick: a hash of its length and its middle bytes."""
    if isinstance(sample.label, Fault):
        return name_key(sample)
    with sample.path.open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - KEY_BYTES) // 2)
        return hashlib.sha256(b"%d:%b" % (size, file.read(KEY_BYTES))).digest()


def name_key(sample: Sample) -> bytes:
    """Equal for files of one name, in whichever folder."""
    return hashlib.sha256(sample.name.rpartition("/")[2].encode(errors="surrogateescape")).digest()


def fixed_split(
    samples: Sequence[Sample], pool_size: int, key: Callable[[Sample], bytes] = content_key
) -> tuple[list[Sample], list[Sample]]:
    """The pool and the scored set of data that has no official split.

    Each domain's pool is its first `pool_size` images by `key`, but at most half of them.
    Images with equal keys stay on one side.
    """
    pool, scored = [], []
    for domain in by_domain(samples).values():
        room = min(pool_size, len(domain) // 2)
        keys, chosen = [key(sample) for sample in domain], set[int]()
        for _, group in groupby(sorted(range(len(keys)), key=keys.__getitem__), keys.__getitem__):
            if len(chosen) + len(copies := list(group)) <= room:
                chosen.update(copies)
                pool += [domain[index] for index in copies]
        scored += [sample for index, sample in enumerate(domain) if index not in chosen]
    return pool, scored
