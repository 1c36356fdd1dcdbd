"""What an adaptation did."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from torch import nn

from tta.data.pixels.raster import Range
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

    @property
    def rolled_back(self) -> bool:
        return self.guard.rollbacks > 0

    def __str__(self) -> str:
        summary = f"{self.method} on {self.images} images in {self.seconds:.0f} s"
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
