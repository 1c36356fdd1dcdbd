"""What every protocol is given, and what it returns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tta.data.images import CACHE_BYTES, Images, Resolution
from tta.data.samples import Benchmark, Sample
from tta.data.splits import Part, Split
from tta.methods.base import Method
from tta.models.adapter import Adapter
from tta.protocols.scoring import Evaluation
from tta.protocols.sharing import Shared

COLLAPSED_SHARE = 0.98


@dataclass(frozen=True)
class Draw:
    """The options that decide which images a run sees."""

    split: Part
    budget: int | Literal["all"] | None
    seed: int
    stream: Literal["scored", "all"] = "scored"


@dataclass(frozen=True)
class Trial:
    model: Adapter
    build: Callable[[Adapter], Method]
    benchmark: Benchmark
    split: Split
    resolution: Resolution
    batch_size: int
    seed: int
    folder: Path
    record: Callable[[dict[str, float]], None]
    shared: Shared = field(default_factory=Shared)

    def images(self, samples: Sequence[Sample], cache_bytes: int = CACHE_BYTES) -> Images:
        return Images(samples, self.resolution, cache_bytes, self.shared.images)


@dataclass(frozen=True)
class Outcome:
    method: Method
    source: Evaluation
    adapted: Evaluation
    seconds: dict[str, float]
    facts: dict[str, Any]  # Fields for the result.

    @property
    def warnings(self) -> list[str]:
        counts = self.source.class_counts, self.adapted.class_counts
        return self.method.warnings + collapse_warnings(*counts)


class Protocol:
    gradual = False  # Whether each corruption rises to its severity and falls again.

    def require(self, method: type[Method], name: str) -> None:
        """Refuse a method that cannot run under this protocol."""

    def split(self, benchmark: Benchmark, draw: Draw) -> Split:
        raise NotImplementedError

    def run(self, trial: Trial) -> Outcome:
        raise NotImplementedError


def collapse_warnings(before: Counter[int], after: Counter[int]) -> list[str]:
    """Notice predictions that have shrunk to one class, or to none."""
    if not before:
        return []
    if not after:
        return ["The adapted model has collapsed: it finds nothing. Lower the learning rate."]
    shares = [max(counts.values()) / counts.total() for counts in (before, after)]
    if shares[1] >= COLLAPSED_SHARE and 1 - shares[1] < (1 - shares[0]) / 5:
        return [
            f"The adapted model has collapsed: {shares[1]:.0%} of its predictions are one class, "
            f"against {shares[0]:.0%} before. Lower the learning rate."
        ]
    return []
