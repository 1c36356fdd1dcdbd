"""The budget protocol: adapt on a fixed number of images, freeze, and score on others."""

import logging
import time
from functools import partial
from typing import Any

import torch

from tta.data.samples import Benchmark
from tta.data.splits import Split, draw_split
from tta.protocols.base import Draw, Outcome, Protocol, Trial
from tta.protocols.grants import Unlabelled, granted
from tta.protocols.scoring import evaluate

log = logging.getLogger(__name__)


class Budget(Protocol):
    def split(self, benchmark: Benchmark, draw: Draw) -> Split:
        return draw_split(benchmark, draw.split, draw.budget, draw.seed)

    def run(self, trial: Trial) -> Outcome:
        """The model of the last step is scored, so target labels choose nothing."""
        method, benchmark = trial.build(trial.model), trial.benchmark
        pool, scored = trial.images(trial.split.adapt), trial.images(trial.split.scored)
        whole_pool = getattr(method, "whole_pool", False)
        log.info("Adapting on %d images and scoring %d.", len(pool), len(scored))
        images: Any = Unlabelled.of(pool) if whole_pool else list(pool)
        grants = granted(trial, method, pool)

        start = time.perf_counter()
        source = trial.shared.source_scores(
            partial(evaluate, method.model, benchmark, scored, trial.batch_size)
        )
        adapting = time.perf_counter()
        torch.manual_seed(trial.seed)
        for values in method.fit(images, **grants):
            log.info(", ".join(f"{name} {value:.4g}" for name, value in values.items()))
            trial.record(values)
        adapt_seconds = time.perf_counter() - adapting
        adapted = evaluate(method.model, benchmark, scored, trial.batch_size, trial.folder)
        seconds = {"adapt": adapt_seconds, "score": time.perf_counter() - start - adapt_seconds}
        facts = {"budget": None if whole_pool else len(pool), "scoring": "frozen"}
        return Outcome(method, source, adapted, seconds, method.facts() | facts)
