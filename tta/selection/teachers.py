"""What a guide that knows the class names adds to a model's rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from tta.data.samples import Label
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.selection.boxes import fused_boxes, rescaled
from tta.selection.judge import Judge, predictions_of
from tta.selection.names import are_mixed_up

MODEL_WEIGHT = 0.7  # Of its logits. Both sides see the same image, and so share some errors.
BEST_OF_NINE = 1.5  # Widens a margin so that it holds for nine tries at once (Bonferroni).
MOSTLY = 0.75
CONFIDENT = 0.7  # A guide is taken to find as many objects as the detector does at this score.


@dataclass(frozen=True)
class Teacher(ABC):
    model: Adapter
    guide: Sequence[Rows]  # For each image of the pool.

    caution: ClassVar[float] = 1.0  # The share of its margin by which a student must lead.

    @abstractmethod
    def labels(self, rows: Sequence[Rows]) -> list[Rows]:
        """A model's rows, fused with the guide's, for a student to learn from."""

    def references(self, labels: Sequence[Rows], for_students: bool) -> list[Sequence[Rows]]:
        """For the judge."""
        return [labels]

    def agrees(self, candidates: Sequence[Sequence[Label]]) -> bool:
        """Whether any candidate's predictions agree with the guide beyond chance."""
        judge = Judge(self.model, self.guide)
        skills = map(judge.skill, candidates)
        return any(skill.is_clear(BEST_OF_NINE) for skill in skills)

    def has_swapped_names(self, candidates: Sequence[Sequence[Label]]) -> bool:
        return False


class ClassTeacher(Teacher):
    def labels(self, rows: Sequence[Rows]) -> list[Rows]:
        """The guide is taken to guess blindly as often as the two disagree.

        However sure it is, it then cannot overrule a model that is sure too.
        """
        own, guide = Rows.join(rows), Rows.join(self.guide).logits
        blind = (own.logits.argmax(1) != guide.argmax(1)).float().mean().clamp(min=1e-3)
        probs = (1 - blind) * guide.softmax(1) + blind / guide.shape[1]
        return replace(own, logits=probs.log() + MODEL_WEIGHT * own.logits).split()

    def agrees(self, candidates: Sequence[Sequence[Label]]) -> bool:
        """On a pool of one class nothing is beyond chance, so plain agreement counts too."""
        guessed, answers = self._classes(candidates)
        is_same = answers == guessed
        return super().agrees(candidates) or bool(is_same.float().mean(1).max() > MOSTLY)

    def has_swapped_names(self, candidates: Sequence[Sequence[Label]]) -> bool:
        guessed, answers = self._classes(candidates)
        judge = Judge(self.model, self.guide)
        skills = torch.tensor([judge.skill(predictions).value for predictions in candidates])
        return are_mixed_up(guessed, answers[skills.argmax()])

    def _classes(self, candidates: Sequence[Sequence[Any]]) -> tuple[Tensor, Tensor]:
        """The guide's for each image, and each candidate's."""
        answers = torch.tensor([[answer.index for answer in own] for own in candidates])
        return Rows.join(self.guide).logits.argmax(1).cpu(), answers


class BoxTeacher(Teacher):
    caution = 0.5  # Its judge sees about half of a student's gain.

    def labels(self, rows: Sequence[Rows]) -> list[Rows]:
        return [fused_boxes(own, guide) for own, guide in zip(rows, self.guide, strict=True)]

    def references(self, labels: Sequence[Rows], for_students: bool) -> list[Sequence[Rows]]:
        """Fused boxes have one model's coordinates, and favour it over its rivals.

        But much of what its student learns, the guide's boxes alone do not show.
        """
        return [self.guide, labels] if for_students else [self.guide]


def teacher_for(model: Adapter, rows: Sequence[Rows], guide: Sequence[Rows]) -> Teacher:
    """`rows` are the model's own."""
    if not model.located:
        return ClassTeacher(model, guide)
    found: list[Any] = predictions_of(model, rows)
    count = sum(int((boxes.scores >= CONFIDENT).sum()) for boxes in found)
    return BoxTeacher(model, rescaled(guide, max(count, len(rows))))
