"""The budget protocol: adapt on a fixed number of images, freeze, and score on others."""

import logging
import time
from functools import partial
from typing import Any

import torch

from tta.data.samples import Benchmark
from tta.data.splits import Split, draw_split
from tta.methods.source import Source
from tta.progress import progress
from tta.protocols.base import Draw, Outcome, Protocol, Trial
from tta.protocols.grants import Unlabelled, granted
from tta.protocols.guarded import fit_guarded
from tta.protocols.scoring import evaluate

SCORED_BYTES = 2**27  # Scored images that are kept between the passes before and after.

log = logging.getLogger(__name__)


class Budget(Protocol):
    def split(self, benchmark: Benchmark, draw: Draw) -> Split:
        return draw_split(benchmark, draw.split, draw.budget, draw.seed)

    def run(self, trial: Trial) -> Outcome:
        """The model of the last step is scored, so target labels choose nothing."""
        method, benchmark = trial.build(trial.model), trial.benchmark
        pool, scored = (
            trial.images(trial.split.adapt),
            trial.images(trial.split.scored, SCORED_BYTES),
        )
        whole_pool = getattr(method, "whole_pool", False)
        images: Any = Unlabelled.of(pool)
        if not whole_pool and not isinstance(method, Source):
            parts = progress(torch.arange(len(pool)).split(trial.batch_size), "Reading")
            images = [image for part in parts for image in pool.readable(part.tolist()).values()]
            trial.require_images(images)
        if not isinstance(method, Source):
            log.info("Adapting on %d images, then predicting %d.", len(images), len(scored))
        grants = granted(trial, method, pool)

        start = time.perf_counter()
        score_source = partial(evaluate, method.model, benchmark, scored, trial.batch_size)
        source = trial.shared.source_scores(score_source)
        adapting = time.perf_counter()
        torch.manual_seed(trial.seed)
        verdict = fit_guarded(method, images, grants, trial.guard, trial.record)
        seconds = {"adapt": time.perf_counter() - adapting - verdict.seconds}
        trial.keep(method.model)
        scoring = time.perf_counter()
        adapted = evaluate(method.model, benchmark, scored, trial.batch_size, trial.folder)
        trial.require_images(len(trial.skipped) < len(scored) or adapted.examples)
        seconds["score"] = adapting - start + time.perf_counter() - scoring
        facts = {"budget": None if whole_pool else len(images), "scoring": "frozen"}
        return Outcome(method, source, adapted, verdict, seconds, method.facts() | facts)
