"""Changes to a model that are fitted on each half of a pool, and predict the other half."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import equalize

from tta.data.samples import Label
from tta.methods.common.bn_adapt import SHIFT_IMAGES, shift_of, suits_equalizing
from tta.methods.common.distillation import average, pseudo_labels
from tta.methods.common.filters import FILTERS, Filter
from tta.methods.common.illumination import Relighting
from tta.models import norms
from tta.models.adapter import Adapter
from tta.models.folding import fold, stem_of
from tta.models.rows import Rows
from tta.selection.judge import Judge, predictions_of
from tta.utils.batches import in_order

Weights = dict[str, Tensor]  # Those that differ from the source's.
Change = Callable[[Adapter, slice], object]  # Fits a model in place, on this part of the pool.
MIN_IMAGES = 8
RESTORED = 0.25  # Of the shift. A filter that does next to nothing may lessen it by chance.
HALVES = (slice(0, None, 2), slice(1, None, 2))
STATISTICS = {  # Their depth and strength.
    "statistics of the first quarter": (0.25, 1.0),
    "statistics of the first half": (0.5, 1.0),
    "statistics, blended": (1.0, 0.5),
    "statistics, replaced": (1.0, 1.0),
}


@dataclass(frozen=True)
class Candidate:
    steps: tuple[str, ...]
    halves: tuple[Weights, ...]  # Fitted on each half of the pool.
    predictions: Sequence[Label]  # For each image, by the weights that were not fitted on it.
    rows: Sequence[Rows]

    @property
    def name(self) -> str:
        return " + ".join(self.steps) or "source"


@dataclass(frozen=True)
class CrossFitting:
    source: Adapter
    images: Sequence[Tensor]
    batch_size: int

    def unchanged(self) -> Candidate:
        rows = self._rows(self.source, self.images, "source")
        return Candidate((), ({}, {}), predictions_of(self.source, rows), rows)

    def untrained(
        self, source: Candidate, needs_mean: bool = True, keeps_rows: bool = False
    ) -> tuple[list[Candidate], list[Rows]]:
        """The source and the candidates that need no teacher, and the mean of their rows."""
        tried, sums = [source], [rows.log_outcomes() for rows in source.rows]
        # A filter that adds to the shift may suit these scenes, but not others. A mean can use it.
        shifts = {} if needs_mean else self.shifts_left()
        filters = [(step, change) for step, change in self.filters() if shifts.get(step, 0) < 1]
        for step, change in [*self.statistics(), *filters]:
            candidate = self.fit(source, step, change)
            if not all(rows.logits.isfinite().all() for rows in candidate.rows):
                continue
            tried.append(candidate if keeps_rows else replace(candidate, rows=()))
            if needs_mean:
                for index, rows in enumerate(self.paired_rows(candidate, source.rows)):
                    sums[index] = sums[index].logaddexp(rows.log_outcomes())
        if not needs_mean:
            return tried, list(source.rows)
        pairs = zip(source.rows, sums, strict=True)
        return tried, [rows.with_outcomes(total - math.log(len(tried))) for rows, total in pairs]

    def fit(self, parent: Candidate, step: str, change: Change) -> Candidate:
        halves, old = [], self.source.state_dict()
        for weights, part in zip(parent.halves, HALVES, strict=True):
            model = self._with(weights)
            change(model, part)
            halves.append(
                {n: new for n, new in model.state_dict().items() if not new.equal(old[n])}
            )
        return self._predicted((*parent.steps, step), halves)

    def halfway(self, parent: Candidate, child: Candidate) -> Candidate:
        """Half of a step keeps most of what it learnt, and less of its noise (WiSE-FT)."""
        halves = list(map(self._mean, parent.halves, child.halves))
        return self._predicted((*parent.steps, f"half {child.steps[-1]}"), halves)

    def _predicted(self, steps: tuple[str, ...], halves: Sequence[Weights]) -> Candidate:
        rows = list[Any](self.images)
        for weights, part in zip(halves, HALVES[::-1], strict=True):
            rows[part] = self._rows(self._with(weights), self.images[part], steps[-1])
        return Candidate(steps, tuple(halves), predictions_of(self.source, rows), rows)

    @torch.no_grad()
    def paired_rows(self, candidate: Candidate, like: Sequence[Rows]) -> list[Rows]:
        """Its rows for the regions of `like`. Only a detector chooses its own, and runs again."""
        rows = list(candidate.rows)
        for weights, part in zip(candidate.halves, HALVES[::-1], strict=True):
            if like[0].boxes is not None:
                model = self._with(weights)
                pairs = zip(self.images[part], like[part], strict=True)
                rows[part] = [replace(model([i], other), features=None) for i, other in pairs]
        return rows

    def views(self, candidate: Candidate, scales: Sequence[float]) -> Sequence[Rows]:
        """Its mean rows over one view for each scale, of which every second is mirrored."""
        if list(scales) == [1]:
            return candidate.rows
        model = self._with(self.weights(candidate))
        batches = in_order(self.images, self.batch_size, "Views")
        return [one for batch in batches for one in pseudo_labels([(model, batch)], scales).split()]

    @torch.no_grad()
    def shows_a_shift(self, source: Candidate, mean: Sequence[Rows]) -> bool:
        """In the statistics, or in a `mean` that moves the predictions more than a mirror does."""
        if any(left < 1 - RESTORED for left in self.shifts_left().values()):
            return True
        pairs = zip(self.images, source.rows, strict=True)
        mirrored = [self.source([image.flip(-1)], rows.mirror()).mirror() for image, rows in pairs]
        by_mirror, by_mean = (predictions_of(self.source, rows) for rows in (mirrored, mean))
        return Judge(self.source, source.rows).is_better(by_mirror, than=by_mean)

    def shifts_left(self) -> dict[str, float]:
        """The share of the distance to the stored statistics that each filter leaves, if known.

        Any filter takes the source's own images further from them.
        """
        images = self.images[:SHIFT_IMAGES]
        shift = partial(shift_of, self.source, batch_size=self.batch_size)
        if not (norms.has_tracked_statistics(self.source) and (raw := shift(images))):
            return {}
        filters = {"histogram": equalize} | {name: make(images) for name, make in FILTERS.items()}
        return {name: shift(list(map(one, images))) / raw for name, one in filters.items()}

    @torch.no_grad()
    def with_equalized(self, mean: Sequence[Rows]) -> list[Rows]:
        """The source's view of histogram-equalised images counts as much, if those suit it."""
        if not suits_equalizing(self.source, self.images, self.batch_size):
            return list(mean)
        pairs = zip(self.images, mean, strict=True)
        return [average([rows, self.source([equalize(image)], rows)]) for image, rows in pairs]

    def weights(self, candidate: Candidate) -> Weights:
        """The mean of both halves' weights, which has then learnt from the whole pool."""
        return self._mean(*candidate.halves)

    def half_step(self, model: Adapter, change: Change) -> None:
        """Move `model` half of the way to what `change` makes of it on the whole pool."""
        changed = deepcopy(model)
        change(changed, slice(None))
        model.load_state_dict(self._mean(model.state_dict(), changed.state_dict()))

    def _mean(self, one: Weights, other: Weights) -> Weights:
        first, second = self.source.state_dict() | one, self.source.state_dict() | other
        return {
            name: value.lerp(second[name], 0.5) if value.is_floating_point() else value
            for name, value in first.items()
            if name in one or name in other
        }

    def _with(self, weights: Weights) -> Adapter:
        model = deepcopy(self.source)
        model.load_state_dict(weights, strict=False)
        return model

    @torch.no_grad()
    def _rows(self, model: Adapter, images: Sequence[Tensor], title: str) -> list[Rows]:
        batches = (model(batch) for batch in in_order(images, self.batch_size, title))
        return [one for rows in batches for one in replace(rows, features=None).split()]

    def filters(self) -> Iterator[tuple[str, Change]]:
        def change(make: Callable[[Sequence[Tensor]], Filter], model: Adapter, part: slice) -> None:
            images = self.images[part][:SHIFT_IMAGES]
            fold(model, images, make(images))

        if stem_of(self.source, self.images[0]):
            yield from ((name, partial(change, make)) for name, make in FILTERS.items())

    def statistics(self) -> Iterator[tuple[str, Change]]:
        def blend(depth: float, strength: float, model: Adapter, part: slice) -> None:
            batches = in_order(self.images[part][:SHIFT_IMAGES], self.batch_size, "Statistics")
            norms.blend_statistics(model, batches, strength, depth)

        def relight(model: Adapter, part: slice) -> None:
            Relighting(0.5, None).apply(model, self.images[part], self.batch_size)

        if not norms.has_tracked_statistics(self.source):
            yield "relighting", relight
        elif norms.batch_norms(self.source):
            yield from ((name, partial(blend, *values)) for name, values in STATISTICS.items())
