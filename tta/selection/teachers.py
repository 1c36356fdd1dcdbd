"""What a guide that knows the class names adds to a model's rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from tta.data.samples import Label
from tta.models.adapter import Adapter
from tta.models.heads import EXCLUDED
from tta.models.restriction import excluded_classes
from tta.models.rows import Rows
from tta.selection.boxes import fused_boxes, rescaled
from tta.selection.judge import Judge, predictions_of
from tta.selection.names import are_mixed_up, are_placeholders

MODEL_WEIGHT = 0.7  # Of its logits. Both sides see the same image, and so share some errors.
MOSTLY = 0.75
CONFIDENT = 0.7  # A guide is taken to find as many objects as the detector does at this score.


@dataclass(frozen=True)
class Teacher(ABC):
    model: Adapter
    guide: Sequence[Rows]  # For each image of the pool.

    @abstractmethod
    def labels(self, rows: Sequence[Rows]) -> list[Rows]:
        """A model's rows, fused with the guide's, for a student to learn from."""

    @abstractmethod
    def references(self, labels: Sequence[Rows]) -> Sequence[Rows]:
        """For the judge."""

    def is_trusted(self, candidates: Sequence[Sequence[Label]]) -> bool:
        """Whether any candidate's predictions agree with the guide beyond chance."""
        judge = Judge(self.model, self.guide)
        return any(judge.skill(predictions).is_clear for predictions in candidates)


class ClassTeacher(Teacher):
    def labels(self, rows: Sequence[Rows]) -> list[Rows]:
        """The guide is taken to guess blindly as often as the two disagree.

        However sure it is, it then cannot overrule a model that is sure too.
        """
        own, guide = Rows.join(rows), Rows.join(self.guide).logits
        blind = (own.logits.argmax(1) != guide.argmax(1)).float().mean().clamp(min=1e-3)
        probs = (1 - blind) * guide.softmax(1) + blind / guide.shape[1]
        return replace(own, logits=probs.log() + MODEL_WEIGHT * own.logits).split()

    def references(self, labels: Sequence[Rows]) -> Sequence[Rows]:
        return labels

    def is_trusted(self, candidates: Sequence[Sequence[Label]]) -> bool:
        """On a pool of one class nothing is beyond chance, so plain agreement counts too."""
        judge, guessed = Judge(self.model, self.guide), Rows.join(self.guide).logits.argmax(1).cpu()
        answers = torch.tensor([list(map(judge.task.main_class, own)) for own in candidates])
        skills = [judge.skill(predictions) for predictions in candidates]
        best = max(range(len(skills)), key=lambda index: skills[index].value)
        agrees = skills[best].is_clear or (answers == guessed).float().mean(1).max() > MOSTLY
        return bool(agrees) and not are_mixed_up(guessed, answers[best])


class BoxTeacher(Teacher):
    def labels(self, rows: Sequence[Rows]) -> list[Rows]:
        return [fused_boxes(own, guide) for own, guide in zip(rows, self.guide, strict=True)]

    def references(self, labels: Sequence[Rows]) -> Sequence[Rows]:
        """Fused boxes have one model's coordinates, and would favour it."""
        return self.guide


def teacher_for(
    model: Adapter, rows: Sequence[Rows], guide: Sequence[Rows], words: Sequence[str]
) -> Teacher:
    """`rows` are the model's own."""
    left_out = excluded_classes(model) | are_placeholders(words) & model.located
    left_out = left_out.to(model.device)
    guide = [replace(one, logits=one.logits.masked_fill(left_out, EXCLUDED)) for one in guide]
    if not model.located:
        return ClassTeacher(model, guide)
    found: list[Any] = predictions_of(model, rows)
    count = sum(int((boxes.scores >= CONFIDENT).sum()) for boxes in found)
    return BoxTeacher(model, rescaled(guide, max(count, len(rows))))
