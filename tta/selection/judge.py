"""Comparing models by references that stand in for labels, with a paired bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtrit
from torch import Tensor

from tta.data.samples import Label
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.tasks import task_named
from tta.tasks.tally import Tally, bootstrap_weights

MASK_SIZE = (120, 88)
CONFIDENCE = 0.95  # That a value lies above the lower end of its interval, or below the upper.
WORTHWHILE = 1.0  # Points. A smaller gain is no reason to change a model.


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # For the luck of the draw. It does not cover the references' own errors.

    @property
    def is_clear(self) -> bool:
        return self.value >= max(self.margin, WORTHWHILE)

    def __str__(self) -> str:
        return f"{self.value:+.1f} ± {self.margin:.1f}"


def predictions_of(model: Adapter, rows: Sequence[Rows]) -> list[Label]:
    return [model.decode(one, MASK_SIZE).to("cpu") for one in rows]


class Judge:
    """Scores predictions for the pool's images against what a teacher believes of them."""

    def __init__(self, model: Adapter, teacher: Sequence[Rows]) -> None:
        self.task, self.classes = task_named(model.task), len(model.classes)
        self.predictions = predictions_of(model, teacher)
        pairs = zip(self.predictions, teacher, strict=True)
        self.references = [self.task.reference(label, rows.probs()) for label, rows in pairs]
        self.weights = bootstrap_weights(len(teacher))

    def _tally(self, predictions: Sequence[Label]) -> Tally:
        return self.task.tally(predictions, self.references, self.classes)

    def _estimate(self, resampled: Tensor) -> Estimate:
        """Student's t, because a pool may be small."""
        factor = stdtrit(len(self.references) - 1, CONFIDENCE)
        return Estimate(float(resampled[0]), float(factor * resampled[1:].std()))

    def gain(self, predictions: Sequence[Label], over: Sequence[Label]) -> Estimate:
        """In points of the task's main score."""
        new, old = (self._tally(labels).scores(self.weights) for labels in (predictions, over))
        return self._estimate(new - old)

    def skill(self, predictions: Sequence[Label], over: Sequence[Label] = ()) -> Estimate:
        """The score beyond chance, or its gain. Always giving the commonest answer earns none."""
        old = self._tally(over).skill(self.weights) if over else 0
        return self._estimate(self._tally(predictions).skill(self.weights) - old)

    def is_better(self, predictions: Sequence[Label], than: Sequence[Label]) -> bool:
        return self.gain(predictions, than).is_clear and self.skill(predictions, than).is_clear
