"""The budget protocol: adapt on a fixed number of images, freeze, and score on others."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tta.data.images import Images
from tta.data.samples import Benchmark
from tta.methods.base import Method
from tta.protocols.classes import rename
from tta.protocols.scoring import Evaluation, evaluate

COLLAPSED_SHARE = 0.98

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    source: Evaluation
    adapted: Evaluation
    seconds: dict[str, float]
    warnings: list[str]


def run_budget(
    method: Method,
    benchmark: Benchmark,
    pool: Images,
    scored: Images,
    seed: int,
    folder: Path,
    record: Callable[[dict[str, float]], None],
) -> Outcome:
    """The model of the last step is scored, so target labels choose nothing."""
    images = list(pool)  # Bare tensors: a method cannot reach the labels through them.
    granted: dict[str, Any] = {}
    if "target_labels" in method.uses:
        names = (benchmark.classes, method.model.classes)
        granted["target_labels"] = [rename(pool.target(i), *names) for i in range(len(pool))]

    start = time.perf_counter()
    source = evaluate(method.model, benchmark, scored, method.batch_size)
    adapting = time.perf_counter()
    torch.manual_seed(seed)
    for values in method.fit(images, **granted):
        log.info(", ".join(f"{name} {value:.4g}" for name, value in values.items()))
        record(values)
    adapt_seconds = time.perf_counter() - adapting
    adapted = evaluate(method.model, benchmark, scored, method.batch_size, folder)
    seconds = {"adapt": adapt_seconds, "score": time.perf_counter() - start - adapt_seconds}
    warnings = method.warnings + collapse_warnings(source.class_counts, adapted.class_counts)
    return Outcome(source, adapted, seconds, warnings)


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
