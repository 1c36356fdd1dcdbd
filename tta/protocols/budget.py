"""The budget protocol: adapt on a fixed number of images, freeze, and score on others."""

import logging
from functools import partial
from typing import Any

from tta.data.samples import Benchmark
from tta.data.splits import Split, draw_split
from tta.evaluation.evaluator import evaluate
from tta.protocols.base import Draw, Outcome, Protocol, Trial
from tta.protocols.resources import Unlabelled, resources_for
from tta.utils.stopwatch import Stopwatch

SCORED_BYTES = 2**27  # Scored images that are kept between the passes before and after.

log = logging.getLogger(__name__)


class BudgetProtocol(Protocol):
    def split(self, benchmark: Benchmark, draw: Draw) -> Split:
        return draw_split(benchmark, draw.split, draw.budget, draw.seed)

    def run(self, trial: Trial) -> Outcome:
        """The model of the last step is scored, so target labels choose nothing."""
        session, method = trial.session, trial.session.method()
        drawn = trial.images(trial.split.adapt)
        scored = trial.images(trial.split.scored, SCORED_BYTES)
        pool: Any = Unlabelled.of(drawn)
        if method.adapts:
            if not method.takes_whole_pool:
                pool = session.read_pool(drawn)
            log.info("Adapting on %d images, then predicting %d.", len(pool), len(scored))
        resources = resources_for(trial, method, drawn)
        score = partial(
            evaluate, benchmark=trial.benchmark, images=scored, batch_size=method.batch_size
        )

        facts: dict[str, Any] = {"scoring": "frozen"}
        adapting, scoring = Stopwatch(session.device), Stopwatch(session.device)
        with scoring:
            source = trial.shared.source_scores(partial(score, method.model))
        with adapting:
            verdict, guarded = session.fit(method, pool, resources, trial.record)
        trial.keep(method.model)
        with scoring:
            adapted = score(method.model, folder=trial.folder)
            if trial.benchmark.labelled and guarded is not method.model:
                facts["guarded"] = score(guarded).scores
        scored.require_any(len(trial.skipped) < len(scored) or adapted.examples)

        seconds = {"adapt": adapting.seconds - verdict.seconds, "score": scoring.seconds}
        facts["budget"] = None if method.takes_whole_pool else len(pool)
        return Outcome(method, source, adapted, verdict, seconds, method.facts() | facts)
