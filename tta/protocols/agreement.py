"""How far two sets of predictions on the same images agree, for each task."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_iou

from tta.data.samples import Boxes, Category
from tta.metrics.calibration import MIN_IOU, MIN_SCORE
from tta.metrics.masks import confusion

CONFIDENT = 0.5
SMALLEST_CLASS = 0.002  # Of the pixels. The overlap of a smaller class is mostly noise.


@dataclass(frozen=True)
class Look:
    """A model's predictions on images, and on a changed view of each in the same frame."""

    plain: Sequence[Any]
    changed: Sequence[Any]

    def variety(self) -> float:
        """The effective number of predicted classes, or the number of confident detections."""
        raise NotImplementedError

    def steadiness(self) -> float:
        """How far the two views agree, up to 1."""
        raise NotImplementedError

    def kept_by(self, other: "Look") -> float:
        """The share of the steady, confident predictions that `other` makes on the changed view."""
        raise NotImplementedError

    def confidence(self) -> float:
        return 1.0

    def noise(self) -> float:
        """By how much those shares may differ by chance."""
        return 0.0


def _effective_number(indices: Tensor) -> float:
    return float(torch.special.entr(indices.bincount() / len(indices)).sum().exp())


def _mean(values: Tensor) -> float:
    """With nothing to contradict, there is full agreement."""
    return float(values.float().mean()) if len(values) else 1.0


def _indices(found: Sequence[Category]) -> Tensor:
    return torch.tensor([category.index for category in found])


class ClassLook(Look):
    def variety(self) -> float:
        return _effective_number(_indices(self.plain))

    def steadiness(self) -> float:
        """Cohen's kappa, so that giving every image one class is not steady."""
        plain, changed = _indices(self.plain), _indices(self.changed)
        chance = _mean((plain[:, None] == changed).flatten())
        return (_mean(plain == changed) - chance) / max(1 - chance, 1e-6)

    def kept_by(self, other: Look) -> float:
        """Each class counts the same: a shifted model puts most images into a few."""
        plain, others = _indices(self.plain), _indices(other.changed)
        scores = torch.tensor([category.score for category in self.plain])
        sure = (plain == _indices(self.changed)) & (scores >= CONFIDENT)
        shares = [_mean(others[sure & (plain == c)] == c) for c in plain[sure].unique()]
        return _mean(torch.tensor(shares)) if shares else math.nan

    def confidence(self) -> float:
        return _mean(torch.tensor([category.score for category in self.changed]))


def _presence(found: Sequence[Category]) -> Tensor:
    """`(images, classes)`: whether a multi-label model predicts each class."""
    return torch.tensor([category.probabilities for category in found]) > CONFIDENT


class MultiLabelLook(Look):
    """As for a classifier, but each class is a decision of its own."""

    def variety(self) -> float:
        classes = _presence(self.plain).nonzero()[:, 1]
        return _effective_number(classes) if len(classes) else 0.0

    def steadiness(self) -> float:
        """Cohen's kappa over all decisions, with each class's own rate of agreeing by chance."""
        plain, changed = _presence(self.plain).float(), _presence(self.changed).float()
        one, other = plain.mean(0), changed.mean(0)
        chance = _mean(one * other + (1 - one) * (1 - other))
        return (_mean((plain == changed).flatten()) - chance) / max(1 - chance, 1e-6)

    def kept_by(self, other: Look) -> float:
        steady = _presence(self.plain) & _presence(self.changed)
        shares = (steady & _presence(other.changed)).sum(0) / steady.sum(0)
        return float(shares.nanmean())

    def confidence(self) -> float:
        probs = torch.tensor([category.probabilities for category in self.changed])
        return float(torch.maximum(probs, 1 - probs).mean())


def _class_look(plain: Sequence[Category], changed: Sequence[Category]) -> Look:
    is_multi_label = any(category.probabilities for category in plain)
    return MultiLabelLook(plain, changed) if is_multi_label else ClassLook(plain, changed)


class MaskLook(Look):
    def variety(self) -> float:
        return _effective_number(torch.stack(list(self.plain)).flatten())

    def _counts(self, others: Sequence[Tensor], only_steady: bool) -> tuple[Tensor, Tensor]:
        plain, changed, other = (torch.stack(list(m)) for m in (self.plain, self.changed, others))
        chosen = (plain == changed) | (not only_steady)
        classes = int(max(plain.max(), other.max())) + 1
        counts = confusion(plain[chosen], other[chosen], classes)[:, :-1]
        return counts, counts.sum(1) > SMALLEST_CLASS * counts.sum()

    def steadiness(self) -> float:
        counts, large = self._counts(self.changed, only_steady=False)
        return _mean((counts.diag() / (counts.sum(0) + counts.sum(1) - counts.diag()))[large])

    def kept_by(self, other: Look) -> float:
        counts, large = self._counts(other.changed, only_steady=True)
        return _mean((counts.diag() / counts.sum(1))[large])


class BoxLook(Look):
    def _found_in(self, others: Sequence[Boxes]) -> Tensor:
        """For each confident detection, whether `others` have it too."""
        found = []
        for own, other in zip(self.plain, others, strict=True):
            own, other = own[own.scores >= CONFIDENT], other[other.scores >= MIN_SCORE]
            alike = (box_iou(own.xyxy, other.xyxy) >= MIN_IOU) & (
                own.labels[:, None] == other.labels
            )
            found.append(alike.any(1))
        return torch.cat(found)

    def variety(self) -> float:
        return float(sum((boxes.scores >= CONFIDENT).sum() for boxes in self.plain))

    def steadiness(self) -> float:
        return _mean(self._found_in(self.changed))

    def kept_by(self, other: Look) -> float:
        return _mean(self._found_in(other.changed)[self._found_in(self.changed)])

    def noise(self) -> float:
        return 0.5 / math.sqrt(max(self.variety(), 1))


LOOKS: dict[str, Callable[[Any, Any], Look]] = {
    "classification": _class_look,
    "detection": BoxLook,
    "segmentation": MaskLook,
}
