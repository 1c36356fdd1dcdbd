"""What an adaptation did."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from torch import nn

from tta.data.pixels.raster import Range
from tta.selection.choice import Choice
from tta.selection.judge import Estimate
from tta.selection.verdict import Verdict
from tta.utils.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    method: str
    images: int  # How many the method saw.
    seconds: float
    guard: Verdict
    warnings: Sequence[str]
    history: Sequence[Mapping[str, float]] = ()  # What the method logged after each epoch.
    pixel_range: Mapping[str, Range] = field(default_factory=dict)  # For each type over 8 bits.
    choice: Choice | None = None  # From a method that chooses among candidates.

    @property
    def chosen(self) -> str | None:
        return self.choice.chosen if self.choice else None

    @property
    def candidates(self) -> Mapping[str, Estimate]:
        return self.choice.candidates if self.choice else {}

    @property
    def estimated_gain(self) -> float | None:
        """In points of the task's main score."""
        gain = self.choice.estimated_gain if self.choice else None
        return gain.value if gain else None

    @property
    def rolled_back(self) -> bool:
        return self.guard.rollbacks > 0

    def __str__(self) -> str:
        summary = f"{self.method} on {self.images} images in {self.seconds:.0f} s"
        if self.choice:
            return "\n".join([f"{summary}.", *self.choice.lines(), *self.warnings])
        return "\n".join([f"{summary}. Guard: {self.guard.verdict}.", *self.warnings])


_reports: WeakKeyDictionary[nn.Module, Report] = WeakKeyDictionary()


def report_of(adapted: nn.Module) -> Report:
    """What happened when `adapt` or `Online.model` made this model."""
    if adapted not in _reports:
        raise InputError("This model did not come from tta.adapt() or Online.model().")
    return _reports[adapted]


def file_report(adapted: nn.Module, report: Report) -> None:
    """Keep it for as long as the model lives, and log its warnings."""
    _reports[adapted] = report
    for warning in report.warnings:
        log.warning(warning)
