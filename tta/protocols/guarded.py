"""Adapting under the guard, on a pool and on a stream. The CLI and Python share both."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from tta.methods.base import Method
from tta.methods.online import Batch, OnlineMethod
from tta.methods.source import Source
from tta.methods.state import capture, restore
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.protocols.guard import FEWEST, PROBES, Finding, Guard

Mode = Literal["enforce", "watch", "off"]
RECENT_BATCHES = 4  # Those whose statistics are stored with a stream's weights.
FEWEST_FOR_EARLIER = 16  # The statistics of fewer images are no safe state to return to.
PROBES_APART = 12  # A settled stream is examined once in this many times the probe's images.
RETURNED = {"earlier": "the last healthy state", "source": "the source weights"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    mode: Mode
    verdict: Literal["healthy", "damaged", "unexamined"] = "unexamined"
    reason: str | None = None
    returned: Literal["adapted", "earlier", "source"] = "adapted"
    rollbacks: int = 0
    signals: Mapping[str, float] = field(default_factory=dict)
    seconds: float = 0.0

    @classmethod
    def of(cls, mode: Mode, finding: Finding) -> "Verdict":
        verdict: Any = "damaged" if finding.damage else "healthy"
        return cls(mode, verdict, finding.damage, signals=finding.signals)

    def after(self, earlier: Sequence["Verdict"]) -> "Verdict":
        """One verdict for streams that followed each other. The last one's model is returned."""
        every = [*earlier, self]
        worst = next((v for v in reversed(every) if v.verdict == "damaged"), self)
        return replace(
            worst,
            reason=next((v.reason for v in reversed(every) if v.reason), None),
            returned=self.returned,
            rollbacks=sum(v.rollbacks for v in every),
            seconds=sum(v.seconds for v in every),
        )

    @property
    def warnings(self) -> list[str]:
        if not self.reason:
            return []
        if self.returned != "adapted":
            times = f" {self.rollbacks} times, last" if self.rollbacks > 1 else ""
            return [f"The guard rolled back{times} to {RETURNED[self.returned]}: {self.reason}."]
        if self.rollbacks:
            return [f"The guard rolled the stream back {self.rollbacks} times: {self.reason}."]
        return [f"The guard would have rolled back: {self.reason}. guard=enforce lets it."]


class Stopwatch:
    seconds = 0.0

    def __enter__(self) -> None:
        self.seconds -= time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.seconds += time.perf_counter()


def _are_equal(one: Adapter, other: Adapter) -> bool:
    own, others = one.state_dict(), other.state_dict()
    return own.keys() == others.keys() and all(own[name].equal(others[name]) for name in own)


def fit_guarded(
    method: Method,
    images: Any,
    grants: Mapping[str, Any],
    mode: Mode,
    record: Callable[[dict[str, float]], None],
) -> Verdict:
    """Afterwards `method.model` is the model to use.

    A damaged one gives way to the state after the first epoch or the alignment, if that is
    healthy, and else to the source.
    """
    mode, watch = "off" if isinstance(method, Source) else mode, Stopwatch()
    with watch:
        fallbacks = [] if mode == "off" else [deepcopy(method.model)]
    if isinstance(images, list):
        images = method.model.near(images)
    epochs = 0
    for epochs, values in enumerate(method.fit(images, **grants), 1):
        log.info(", ".join(f"{name} {value:.4g}" for name, value in values.items()))
        record(values)
        if epochs == 1 and mode == "enforce" and len(images) >= FEWEST_FOR_EARLIER:
            with watch:
                fallbacks.append(deepcopy(method.model))
    if mode == "off":
        return Verdict(mode)
    if _are_equal(fallbacks[0], method.model):
        return Verdict(mode, "healthy", seconds=watch.seconds)
    with watch:
        guard = Guard(fallbacks[0], images, method.batch_size)
        verdict = Verdict.of(mode, guard.examine(method.model))
        if verdict.reason and mode == "enforce":
            has_earlier = epochs > 1 and len(fallbacks) > 1
            is_healthy = has_earlier and not guard.examine(fallbacks[1], trained=False).damage
            method.model = fallbacks[is_healthy]
            verdict = replace(verdict, returned="earlier" if is_healthy else "source", rollbacks=1)
    return replace(verdict, seconds=watch.seconds)


class Stream:
    """A method on its own copy of the source model, which the guard examines ever more rarely."""

    def __init__(
        self, source: Adapter, begin: Callable[[Adapter], OnlineMethod], mode: Mode
    ) -> None:
        source.streams = True
        self.source, self.method = source, begin(deepcopy(source))
        self.mode: Mode = "off" if isinstance(self.method, Source) else mode
        size = self.method.batch_size
        self.recent: deque[Tensor] = deque(maxlen=max(RECENT_BATCHES * size, PROBES[source.task]))
        self.healthy = capture(self.method) if self.mode == "enforce" else {}
        self.seen = self.due = 0  # Images since the start or the last rollback.
        self._verdict, self.watch = Verdict(self.mode), Stopwatch()

    @property
    def verdict(self) -> Verdict:
        return replace(self._verdict, seconds=self.watch.seconds)

    def step(self, images: Batch, run: Callable[[OnlineMethod, Batch], Rows] | None = None) -> Rows:
        """A batch after which the model is found damaged gets the source's predictions."""
        images = self.source.near(images)
        rows = run(self.method, images) if run else self.method.step(images)
        self.recent.extend(images)
        self.seen += len(images)
        if self.mode != "enforce" or self.seen < self.due or len(self.recent) < FEWEST:
            return rows
        with self.watch, torch.no_grad():
            guard = self._guard()
            with self.method.statistics(self.method.model):
                finding = guard.examine(self.method.model)
            self._verdict = self._with(finding)
            if finding.damage:
                self._roll_back()
                return self.source(images)
            self.healthy = capture(self.method)
            self.due = self.seen + min(self.seen, PROBES_APART * PROBES[self.source.task])
        return rows

    def _guard(self) -> Guard:
        latest = list(self.recent)[-PROBES[self.source.task] :]
        return Guard(self.source, latest, self.method.batch_size)

    def _with(self, finding: Finding) -> Verdict:
        new, old = Verdict.of(self.mode, finding), self._verdict
        return replace(new, reason=new.reason or old.reason, rollbacks=old.rollbacks)

    def _roll_back(self) -> None:
        restore(self.method, self.healthy)
        self.seen = self.due = 0
        returned: Any = "source" if _are_equal(self.source, self.method.model) else "earlier"
        rollbacks = self._verdict.rollbacks + 1
        self._verdict = replace(self._verdict, returned=returned, rollbacks=rollbacks)

    def frozen(self) -> tuple[OnlineMethod, Verdict]:
        """A copy of the method, whose model is fit to predict on its own."""
        method, verdict = deepcopy(self.method), self._verdict
        self._settle(method)
        if self.recent and self.mode != "off":
            with self.watch:
                guard = self._guard()
                finding = guard.examine(method.model)
                verdict = self._with(finding)
                if finding.damage and self.mode == "enforce":
                    restore(method, self.healthy)
                    self._settle(method)
                    if guard.examine(method.model).damage:
                        method.model = deepcopy(self.source)
                    verdict = replace(verdict, returned="earlier", rollbacks=verdict.rollbacks + 1)
                if verdict.rollbacks and _are_equal(self.source, method.model):
                    verdict = replace(verdict, returned="source")
        return method, replace(verdict, seconds=self.watch.seconds)

    def _settle(self, method: OnlineMethod) -> None:
        if self.recent:
            method.settle(list(self.recent)[-RECENT_BATCHES * method.batch_size :])

    def state_dict(self) -> dict[str, Any]:
        counts = {"seen": self.seen, "due": self.due, "verdict": vars(self.verdict).copy()}
        learnt = {"method": capture(self.method), "healthy": self.healthy}
        return counts | learnt | {"recent": list(self.recent)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        restore(self.method, state["method"])
        self.healthy, self.seen, self.due = state["healthy"], state["seen"], state["due"]
        self.recent.extend(self.source.near(state["recent"]))
        self._verdict = replace(Verdict(**state["verdict"]), mode=self.mode)
        self.watch.seconds = self._verdict.seconds
