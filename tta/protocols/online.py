"""The stream protocols: a method predicts each batch as it adapts, and sees no image twice."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Literal, cast

import numpy as np
import torch
from pydantic import PositiveFloat

from tta.data.images import Images, read_label
from tta.data.samples import Benchmark, Sample, by_domain
from tta.data.splits import Split
from tta.errors import InputError
from tta.files import seed_of
from tta.methods.base import Method
from tta.methods.online import OnlineMethod
from tta.models.adapter import Adapter
from tta.options import Count
from tta.progress import progress
from tta.protocols.base import Draw, Outcome, Protocol, Trial
from tta.protocols.cost import Meter
from tta.protocols.grants import granted
from tta.protocols.guarded import Stopwatch, Stream, Verdict
from tta.protocols.orders import correlated, main_class
from tta.protocols.scoring import Scoreboard

WINDOWS = 50  # About as many points as the score over time has.
Order = Literal[
    "shuffled", "correlated", "mixed", "mixed_correlated", "gradual", "gradual_correlated"
]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Online(Protocol):
    reset: Literal["domain", "never", "batch"]
    order: Order
    dirichlet: PositiveFloat | None
    length: Count | None

    @property
    def gradual(self) -> bool:  # type: ignore[override]
        return "gradual" in self.order

    def require(self, method: type[Method], name: str) -> None:
        if not issubclass(method, OnlineMethod):
            raise InputError(
                f"method={name} needs its whole pool at once, so it cannot follow a stream. "
                "Use protocol=budget."
            )
        if self.dirichlet and "correlated" not in self.order:
            raise InputError("protocol.dirichlet needs protocol.order=correlated.")

    def split(self, benchmark: Benchmark, draw: Draw) -> Split:
        if draw.budget is not None:
            raise InputError(
                f"budget={draw.budget} has no meaning on a stream. Add protocol=budget, or limit "
                f"the stream with protocol.length={draw.budget}."
            )
        samples = benchmark.pool
        if draw.split == "test":
            samples = [*benchmark.scored, *(samples if draw.stream == "all" else ())]
        if not samples:
            raise InputError("split=dev streams the pool, which is empty. Raise dataset.pool_size.")
        parts = {name: part[: self.length] for name, part in _shuffled(samples, draw.seed).items()}
        if "mixed" in self.order:
            parts = {"mixed": _permuted(list(chain(*parts.values())), seed_of(draw.seed, "mixed"))}
        stream = []
        for name, part in parts.items():
            if "correlated" in self.order:
                random = np.random.default_rng(seed_of(draw.seed, name))
                positions = correlated(_main_classes(part), self.dirichlet, random)
                part = [part[position] for position in positions]
            stream += part
        return Split.of(benchmark, stream, stream)

    def run(self, trial: Trial) -> Outcome:
        images = trial.images(trial.split.scored, cache_bytes=0)
        known, source = trial.shared.known_scores(), Scoreboard(trial.benchmark, images)
        adapted = Scoreboard(trial.benchmark, images, trial.folder)
        batches = list(self._batches(images, trial.batch_size))
        log.info("Streaming %d images in %d batches.", len(images), len(batches))
        timeline: list[dict[str, Any]] = []
        warnings: list[str] = []
        verdicts: list[Verdict] = []
        stream, meter, start, watch, closed = None, Meter(), time.perf_counter(), Stopwatch(), 0
        for segment, batch in progress(batches, "Stream", unit="batch"):
            if not (found := images.readable(batch)):
                continue
            pixels, name = list(found.values()), self._segment(images.samples[batch[0]])
            is_new = self.reset == "batch" or (self.reset == "domain" and batch[0] == segment[0])
            if stream and is_new:
                warnings += stream.method.warnings
                verdicts.append(stream.verdict if self.reset == "batch" else stream.frozen()[1])
            with watch:
                stream = self._begin(trial, name) if stream is None or is_new else stream
                watch.seconds += stream.watch.seconds
                rows = stream.step(pixels, meter.step)
                watch.seconds -= stream.watch.seconds
            truths = [adapted.truth(index) for index in found]
            adapted.add_batch(found, trial.model, rows, truths)
            if not known and (trial.benchmark.labelled or source.shown & found.keys()):
                with torch.no_grad():
                    source.add_batch(found, trial.model, trial.model(pixels), truths)
            is_due = batch.stop == segment.stop or batch.stop - closed >= len(images) / WINDOWS
            if is_due and trial.benchmark.labelled:
                before = known.windows[len(timeline)] if known else source.close_window()
                closed = batch.stop
                point = {"images": closed, "source": before, "adapted": adapted.close_window()}
                timeline.append(point | {"domain": name})
                losses = stream.method.drain_losses()
                trial.record({f"stream/{k}": v for k, v in point.items()} | losses)
        trial.require_images(stream)
        assert stream is not None
        method, verdict = stream.frozen()
        method.notes += warnings
        trial.keep(method.model)
        verdict = verdict.after(verdicts)
        scores = known or trial.shared.keep_scores(source.finish()), adapted.finish()
        scoring = time.perf_counter() - start - watch.seconds - verdict.seconds
        facts = {"budget": None, "stream": vars(self) | {"passes": 1}, "cost": meter.cost(method)}
        more = method.facts() | {"timeline": timeline}
        seconds = {"adapt": watch.seconds, "score": scoring}
        return Outcome(method, *scores, verdict, seconds, facts | more)

    def _segment(self, sample: Sample) -> str:
        return "mixed" if "mixed" in self.order else sample.domain

    def _batches(self, images: Images, size: int) -> Iterator[tuple[range, range]]:
        """Each batch with the domain's range that holds it. No batch spans two."""
        segment = range(0)
        for _, samples in groupby(images.samples, self._segment):
            segment = range(segment.stop, segment.stop + len(list(samples)))
            for start in range(0, len(segment), size):
                yield segment, segment[start : start + size]

    def _begin(self, trial: Trial, segment: str) -> Stream:
        """A reset is a new method on a new copy of the model, so no state can survive it."""

        def started(model: Adapter) -> OnlineMethod:
            method = cast(OnlineMethod, trial.build(model))
            method.start(**granted(trial, method))
            return method

        torch.manual_seed(seed_of(trial.seed, segment))
        return Stream(trial.model, started, trial.guard)


def _permuted(samples: list[Sample], seed: int) -> list[Sample]:
    return [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]


def _shuffled(samples: Any, seed: int) -> dict[str, list[Sample]]:
    """Each domain in an order that depends on neither the listing nor the other domains."""
    return {
        name: _permuted(sorted(part, key=lambda sample: sample.name), seed_of(seed, name))
        for name, part in by_domain(samples).items()
    }


def _main_classes(samples: list[Sample]) -> list[int]:
    return [main_class(read_label(sample)) for sample in progress(samples, "Ordering")]
