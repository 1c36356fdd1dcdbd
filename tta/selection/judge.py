"""Comparing models by references that stand in for labels, with a paired bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor

from tta.data.samples import Label
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.tasks import task_named
from tta.tasks.tally import bootstrap_weights

MASK_SIZE = (120, 88)
CONFIDENCE = 0.95  # That a value lies above the lower end of its interval, or below the upper.
WORTHWHILE = 1.0  # Points. A smaller gain is no reason to change a model.
USUAL_BIAS = 5.0  # Points by which a teacher misjudges a gain, on the suite's tuning half.


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # For the luck of the draw. It does not cover the references' own errors.

    def is_clear(self, caution: float = 1) -> bool:
        """`caution` scales the margin."""
        return self.value >= max(caution * self.margin, WORTHWHILE)

    def __str__(self) -> str:
        return f"{self.value:+.1f} ± {self.margin:.1f}"


def predictions_of(model: Adapter, rows: Sequence[Rows]) -> list[Label]:
    return [model.decode(one, MASK_SIZE).to("cpu") for one in rows]


def references_of(model: Adapter, teacher: Sequence[Rows]) -> list[Label]:
    """What a teacher believes of each image, as a label."""
    pairs = zip(predictions_of(model, teacher), teacher, strict=True)
    return [task_named(model.task).reference(label, rows.probs()) for label, rows in pairs]


class Judge:
    """Scores predictions for the pool's images against what a teacher believes of them.

    With several teachers it takes the mean of their scores.
    `known` are the true labels of the first images. On those it measures the teachers' own bias.
    """

    def __init__(
        self, model: Adapter, *teachers: Sequence[Rows], known: Sequence[Label] = ()
    ) -> None:
        self.task, self.classes = task_named(model.task), len(model.classes)
        self.known = [self.task.resize(label, MASK_SIZE) for label in known]
        self.references = [references_of(model, teacher) for teacher in teachers]

    def gain(self, predictions: Sequence[Label], over: Sequence[Label]) -> Estimate:
        """In points of the task's main score."""
        return self._estimate(self.task.tally.scores, predictions, over)

    def skill(self, predictions: Sequence[Label], over: Sequence[Label] = ()) -> Estimate:
        """The score beyond chance, or its gain. Always giving the commonest answer earns none."""
        return self._estimate(self.task.tally.skill, predictions, over)

    def is_better(self, new: Sequence[Label], than: Sequence[Label], caution: float = 1) -> bool:
        return self.skill(new, than).is_clear(caution) and self.gain(new, than).value > 0

    def _estimate(
        self, score: Callable[[Any, Tensor], Tensor], new: Sequence[Label], old: Sequence[Label]
    ) -> Estimate:
        count = len(self.references[0])
        weights = bootstrap_weights(count)

        def resampled(references: Sequence[Label]) -> Tensor:
            def scores(predictions: Sequence[Label]) -> Tensor:
                tally = self.task.tally(predictions[: len(references)], references, self.classes)
                return score(tally, weights[:, : len(references)]).nan_to_num()

            return scores(new) - scores(old) if old else scores(new)

        def believed(first: int) -> Tensor:
            return torch.stack([resampled(own[:first]) for own in self.references]).mean(0)

        values = believed(count)
        if self.known:
            # Prediction-powered inference (Angelopoulos et al., 2023), shrunk by its own noise.
            bias = believed(len(self.known)) - resampled(self.known)
            noise = bias[1:].var()
            signal = (bias[0] ** 2 - noise).clamp(min=USUAL_BIAS**2)
            values = values - bias * signal / (signal + noise)
        factor = stdtrit(count - 1, CONFIDENCE)  # Student's t: a pool may be small.
        return Estimate(float(values[0]), float(factor * values[1:].std()))
