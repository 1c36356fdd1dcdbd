"""Adapting under the guard, on a pool and on a stream."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tta.methods.base import Method
from tta.methods.common.state import capture, restore
from tta.methods.online import Batch, OnlineMethod
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.models.runtime.batching import to_device
from tta.selection.guard import MIN_IMAGES, Finding, Guard
from tta.selection.verdict import Mode, Verdict
from tta.tasks import task_named
from tta.utils.stopwatch import Stopwatch

RECENT_BATCHES = 4  # Those whose statistics are stored with a stream's weights.
MIN_FOR_EARLIER = 16  # The statistics of fewer images are no safe state to return to.
PROBES_APART = 12  # A long stream is examined once in this many times the probe's images.

log = logging.getLogger(__name__)


def _are_equal(one: Adapter, other: Adapter) -> bool:
    own, others = one.state_dict(), other.state_dict()
    return own.keys() == others.keys() and all(own[name].equal(others[name]) for name in own)


def fit_guarded(
    method: Method,
    images: Any,
    resources: Mapping[str, Any],
    mode: Mode,
    record: Callable[[dict[str, float]], None],
) -> Verdict:
    """Afterwards `method.model` is the model to use.

    A damaged one gives way to the state after the first epoch or the alignment, if that is
    healthy, and else to the source.
    """
    watch = Stopwatch()
    if not method.adapts:
        mode = "off"
    with watch:
        source = None if mode == "off" else deepcopy(method.model)
    if isinstance(images, list):
        images = to_device(images, method.model.device)
    earlier, epochs = None, 0
    for values in method.fit(images, **resources):
        epochs += 1
        log.info(", ".join(f"{name} {value:.4g}" for name, value in values.items()))
        record(values)
        if epochs == 1 and mode == "enforce" and len(images) >= MIN_FOR_EARLIER:
            with watch:
                earlier = deepcopy(method.model)
    if source is None:
        return Verdict(mode)
    if _are_equal(source, method.model):
        return Verdict(mode, "healthy", seconds=watch.seconds)
    with watch:
        guard = Guard(source, images, method.batch_size)
        verdict = Verdict.of(mode, guard.examine(method.model))
        if verdict.reason and mode == "enforce":
            if earlier and epochs > 1 and not guard.examine(earlier, trained=False).damage:
                method.model, verdict = earlier, replace(verdict, returned="earlier", rollbacks=1)
            else:
                method.model, verdict = source, replace(verdict, returned="source", rollbacks=1)
    return replace(verdict, seconds=watch.seconds)


class GuardedStream:
    """A method on its own copy of the source model, which the guard examines ever more rarely."""

    def __init__(
        self, source: Adapter, begin: Callable[[Adapter], OnlineMethod], mode: Mode
    ) -> None:
        self.probes = task_named(source.task).guard_limits.probes
        self.source, self.method = source, begin(deepcopy(source))
        self.mode: Mode = mode if self.method.adapts else "off"
        size = self.method.batch_size
        self.recent: deque[Tensor] = deque(maxlen=max(RECENT_BATCHES * size, self.probes))
        self.healthy = capture(self.method) if self.mode == "enforce" else {}
        self.seen = self.due = 0  # Images since the start or the last rollback.
        self._verdict, self.watch = Verdict(self.mode), Stopwatch()

    @property
    def verdict(self) -> Verdict:
        return replace(self._verdict, seconds=self.watch.seconds)

    def step(self, images: Batch, run: Callable[[OnlineMethod, Batch], Rows] | None = None) -> Rows:
        """A batch after which the model is found damaged gets the source's predictions."""
        images = to_device(images, self.source.device)
        rows = run(self.method, images) if run else self.method.step(images)
        self.recent.extend(images)
        self.seen += len(images)
        if self.mode != "enforce" or self.seen < self.due or len(self.recent) < MIN_IMAGES:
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
            self.due = self.seen + min(self.seen, PROBES_APART * self.probes)
        return rows

    def _guard(self) -> Guard:
        latest = list(self.recent)[-self.probes :]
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
        self._update_bn(method)
        if self.recent and self.mode != "off":
            with self.watch:
                guard = self._guard()
                finding = guard.examine(method.model)
                verdict = self._with(finding)
                if finding.damage and self.mode == "enforce":
                    restore(method, self.healthy)
                    self._update_bn(method)
                    if guard.examine(method.model).damage:
                        method.model = deepcopy(self.source)
                    verdict = replace(verdict, returned="earlier", rollbacks=verdict.rollbacks + 1)
                if verdict.rollbacks and _are_equal(self.source, method.model):
                    verdict = replace(verdict, returned="source")
        return method, replace(verdict, seconds=self.watch.seconds)

    def _update_bn(self, method: OnlineMethod) -> None:
        if self.recent:
            method.update_bn(list(self.recent)[-RECENT_BATCHES * method.batch_size :])

    def state_dict(self) -> dict[str, Any]:
        counts = {"seen": self.seen, "due": self.due, "verdict": vars(self.verdict).copy()}
        learnt = {"method": capture(self.method), "healthy": self.healthy}
        return counts | learnt | {"recent": list(self.recent)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        restore(self.method, state["method"])
        self.healthy, self.seen, self.due = state["healthy"], state["seen"], state["due"]
        self.recent.extend(to_device(state["recent"], self.source.device))
        self._verdict = replace(Verdict(**state["verdict"]), mode=self.mode)
        self.watch.seconds = self._verdict.seconds
