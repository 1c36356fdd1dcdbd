"""Adapting under the guard, on a pool and on a stream."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor

from tta.methods.base import Method
from tta.methods.online import Batch, OnlineMethod
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.models.runtime.batching import to_device
from tta.selection.guard import MIN_IMAGES, Finding, Guard
from tta.selection.verdict import Mode, Verdict
from tta.tasks import task_named
from tta.utils.stopwatch import Stopwatch

LATEST_BATCHES = 4  # Those whose statistics are stored with a stream's weights.
MIN_FOR_EARLIER = 16  # The statistics of fewer images are no safe state to return to.
PROBES_APART = 12  # A long stream is examined once in this many times the probe's images.

log = logging.getLogger(__name__)


def _are_equal(one: Adapter, other: Adapter) -> bool:
    first, second = one.state_dict(), other.state_dict()
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def fit_guarded(
    method: Method,
    images: Any,
    resources: Mapping[str, Any],
    mode: Mode,
    record: Callable[[dict[str, float]], None],
) -> tuple[Verdict, Adapter]:
    """Afterwards `method.model` is the model to use. The one returned is the guard's choice.

    A damaged one gives way to the state after the first epoch or the alignment, if that is
    healthy, and else to the source. The two models differ only if the guard merely watches.
    """
    watch = Stopwatch(method.model.device)
    if method.choice or not method.adapts:
        mode = "off"
    with watch:
        source = None if mode == "off" else deepcopy(method.model)
    if isinstance(images, list):
        images = to_device(images, method.model.device)
    earlier = None
    epochs = 0
    for values in method.fit(images, **resources):
        epochs += 1
        log.info(", ".join(f"{name} {value:.4g}" for name, value in values.items()))
        record(values)
        if epochs == 1 and mode != "off" and len(images) >= MIN_FOR_EARLIER:
            with watch:
                earlier = deepcopy(method.model)
    if source is None or method.choice:
        return Verdict("off"), method.model
    if _are_equal(source, method.model):
        return Verdict(mode, "unchanged", seconds=watch.seconds), method.model
    with watch:
        guard = Guard(source, images, method.batch_size)
        verdict = Verdict.of(mode, guard.examine(method.model))
        if not verdict.reason:
            chosen = method.model
        elif earlier and epochs > 1 and not guard.examine(earlier, trained=False).damage:
            chosen = earlier
        else:
            chosen = source
    if verdict.reason and mode == "enforce":
        method.model = chosen
        returned: Any = "source" if chosen is source else "earlier"
        verdict = replace(verdict, returned=returned, rollbacks=1)
    return replace(verdict, seconds=watch.seconds), chosen


class GuardedStream:
    """A method on its own copy of the source model, which the guard examines ever more rarely."""

    def __init__(
        self, source: Adapter, begin: Callable[[Adapter], OnlineMethod], mode: Mode
    ) -> None:
        self.probes = task_named(source.task).guard_limits.probes
        self.source = source
        self.method = begin(deepcopy(source))
        self.mode: Mode = mode if self.method.adapts else "off"
        size = self.method.batch_size
        self.latest_images: deque[Tensor] = deque(maxlen=max(LATEST_BATCHES * size, self.probes))
        self.healthy = self.method.state_dict() if self.mode == "enforce" else {}
        self.images_seen = 0  # Since the start or the last rollback.
        self.next_check = 0  # The guard examines the model when this many have been seen.
        self._verdict = Verdict(self.mode)
        self.watch = Stopwatch(source.device)

    @property
    def verdict(self) -> Verdict:
        return replace(self._verdict, seconds=self.watch.seconds)

    def step(self, images: Batch, run: Callable[[OnlineMethod, Batch], Rows] | None = None) -> Rows:
        """A batch after which the model is found damaged gets the source's predictions."""
        images = to_device(images, self.source.device)
        rows = run(self.method, images) if run else self.method.step(images)
        self.latest_images.extend(images)
        self.images_seen += len(images)
        is_due = self.images_seen >= self.next_check and len(self.latest_images) >= MIN_IMAGES
        if self.mode != "enforce" or not is_due:
            return rows
        with self.watch, torch.no_grad():
            guard = self._guard()
            with self.method.statistics(self.method.model):
                finding = guard.examine(self.method.model)
            self._verdict = self._verdict_after(finding)
            if finding.damage:
                self._roll_back()
                return self.source(images)
            self.healthy = self.method.state_dict()
            self.next_check = self.images_seen + min(self.images_seen, PROBES_APART * self.probes)
        return rows

    def _guard(self) -> Guard:
        latest = list(self.latest_images)[-self.probes :]
        return Guard(self.source, latest, self.method.batch_size)

    def _verdict_after(self, finding: Finding) -> Verdict:
        new, old = Verdict.of(self.mode, finding), self._verdict
        return replace(new, reason=new.reason or old.reason, rollbacks=old.rollbacks)

    def _roll_back(self) -> None:
        self.method.load_state_dict(self.healthy)
        self.images_seen = self.next_check = 0
        returned: Any = "source" if _are_equal(self.source, self.method.model) else "earlier"
        rollbacks = self._verdict.rollbacks + 1
        self._verdict = replace(self._verdict, returned=returned, rollbacks=rollbacks)

    def frozen(self) -> tuple[OnlineMethod, Verdict]:
        """A copy of the method, whose model is fit to predict on its own."""
        method = deepcopy(self.method)
        verdict = self._verdict
        self._update_bn(method)
        if self.latest_images and self.mode != "off":
            with self.watch:
                guard = self._guard()
                finding = guard.examine(method.model)
                verdict = self._verdict_after(finding)
                if self._verdict.returned == "earlier":  # The last batch was rolled back.
                    verdict = replace(verdict, returned="earlier")
                if finding.damage and self.mode == "enforce":
                    method.load_state_dict(self.healthy)
                    self._update_bn(method)
                    if guard.examine(method.model).damage:
                        method.model = deepcopy(self.source)
                    verdict = replace(verdict, returned="earlier", rollbacks=verdict.rollbacks + 1)
                if verdict.rollbacks and _are_equal(self.source, method.model):
                    verdict = replace(verdict, returned="source")
        return method, replace(verdict, seconds=self.watch.seconds)

    def _update_bn(self, method: OnlineMethod) -> None:
        if self.latest_images:
            method.update_bn(list(self.latest_images)[-LATEST_BATCHES * method.batch_size :])

    def state_dict(self) -> dict[str, Any]:
        return {
            "method": self.method.state_dict(),
            "healthy": self.healthy,
            "images_seen": self.images_seen,
            "next_check": self.next_check,
            "latest_images": list(self.latest_images),
            "verdict": asdict(self.verdict),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Into a new stream. If the guard did not enforce before, a rollback goes to the start."""
        if state["healthy"]:
            # A misfit must show now, and not at a later rollback.
            deepcopy(self.method).load_state_dict(state["healthy"])
            self.healthy = state["healthy"]
        self.method.load_state_dict(state["method"])
        self.images_seen = state["images_seen"]
        self.next_check = state["next_check"]
        self.latest_images.extend(to_device(state["latest_images"], self.source.device))
        self._verdict = replace(Verdict(**state["verdict"]), mode=self.mode)
        self.watch.seconds = self._verdict.seconds
