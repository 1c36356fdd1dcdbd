"""The stream protocols: a method predicts each batch as it adapts, and sees no image twice."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Literal, cast

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from tta.data.images import Images, read_label
from tta.data.samples import Benchmark, Sample, by_domain
from tta.data.splits import Split
from tta.errors import InputError
from tta.files import seed_of
from tta.methods.base import Method
from tta.methods.online import OnlineMethod
from tta.options import Count
from tta.progress import progress
from tta.protocols.base import Draw, Outcome, Protocol, Trial
from tta.protocols.cost import Meter
from tta.protocols.grants import granted
from tta.protocols.orders import correlated, main_class
from tta.protocols.scoring import Scoreboard

WINDOWS = 50  # About as many points as the score over time has.
RECENT_BATCHES = 4  # Those whose statistics are saved with the weights.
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
        recent: deque[list[Tensor]] = deque(maxlen=RECENT_BATCHES)
        timeline: list[dict[str, Any]] = []
        warnings: list[str] = []
        method, meter, start, adapting, closed = None, Meter(), time.perf_counter(), 0.0, 0
        for segment, batch in progress(batches, "Stream", unit="batch"):
            pixels, name = [images[i] for i in batch], self._segment(images.samples[batch[0]])
            began = time.perf_counter()
            is_new = self.reset == "batch" or (self.reset == "domain" and batch[0] == segment[0])
            if method is None or is_new:
                warnings += method.warnings if method else []
                method = self._begin(trial, name)
                recent.clear()
            rows = meter.step(method, pixels)
            adapting += time.perf_counter() - began
            recent.append(pixels)
            truths = [images.label(index) for index in batch]
            adapted.add_batch(batch, trial.model, rows, truths)
            if not known:
                with torch.no_grad():
                    source.add_batch(batch, trial.model, trial.model(pixels), truths)
            if batch.stop == segment.stop or batch.stop - closed >= len(images) / WINDOWS:
                before = known.windows[len(timeline)] if known else source.close_window()
                closed = batch.stop
                point = {"images": closed, "source": before, "adapted": adapted.close_window()}
                timeline.append(point | {"domain": name})
                trial.record({f"stream/{k}": v for k, v in point.items()} | method.drain_losses())
        assert method is not None
        method.settle(list(chain(*recent)))
        method.notes += warnings
        scores = known or trial.shared.keep_scores(source.finish()), adapted.finish()
        seconds = {"adapt": adapting, "score": time.perf_counter() - start - adapting}
        facts = {"budget": None, "stream": vars(self) | {"passes": 1}, "cost": meter.cost(method)}
        return Outcome(method, *scores, seconds, facts | method.facts() | {"timeline": timeline})

    def _segment(self, sample: Sample) -> str:
        return "mixed" if "mixed" in self.order else sample.domain

    def _batches(self, images: Images, size: int) -> Iterator[tuple[range, range]]:
        """Each batch with the domain's range that holds it. No batch spans two."""
        segment = range(0)
        for _, samples in groupby(images.samples, self._segment):
            segment = range(segment.stop, segment.stop + len(list(samples)))
            for start in range(0, len(segment), size):
                yield segment, segment[start : start + size]

    def _begin(self, trial: Trial, segment: str) -> OnlineMethod:
        """A reset is a new method on a new copy of the model, so no state can survive it."""
        torch.manual_seed(seed_of(trial.seed, segment))
        method = cast(OnlineMethod, trial.build(deepcopy(trial.model)))
        method.start(**granted(trial, method))
        return method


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
