"""TeST: Test-time Self-Training (Sinha et al., WACV 2023), https://arxiv.org/abs/2209.11459.

`conf/method/test_paper.yaml` holds the printed settings. `conf/method/test.yaml` departs from
them; `docs/test.md` lists each departure with its measurement.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from tta.batches import in_order
from tta.data.augment import AUGMENTATIONS, Scales, coin, rescale, uniform
from tta.methods.alignment import Alignment
from tta.methods.base import Epochs, Method, Part, Schedule, parameters_of
from tta.methods.consistency import AnchoredConsistency, PooledConsistency
from tta.methods.distillation import distillation_losses, pseudo_labels, rebalance
from tta.models import norms
from tta.models.adapter import Adapter
from tta.models.rows import Rows


@dataclass(frozen=True)
class TeacherStage:
    epochs: PositiveInt
    lr: PositiveFloat
    anchored: bool  # Match a frozen copy at each location, not pooled features of its own.


@dataclass(frozen=True)
class Labelling:
    scales: Annotated[Sequence[PositiveFloat], Field(min_length=1)]
    flip: bool
    balance: NonNegativeFloat


@dataclass(frozen=True)
class StudentStage:
    epochs: PositiveInt
    lr: PositiveFloat
    trained: Part
    augmentation: Literal["none", "photometric"]
    flip: bool
    scales: Scales
    entropy_weight: NonNegativeFloat
    box_weight: NonNegativeFloat
    proposal_weight: NonNegativeFloat


class TeST(Method):
    """Train a teacher's encoder for consistency, then distil the teacher into a student."""

    def __init__(
        self,
        model: Adapter,
        batch_size: int,
        alignment: Alignment,
        teacher: TeacherStage,
        labelling: Labelling,
        student: StudentStage,
        anneal: bool,
        batch_statistics: bool,
        ablation: Literal["no_stage1", "only_classes", "teacher"] | None,
    ) -> None:
        super().__init__(model, batch_size)
        self.alignment, self.labelling = alignment, labelling
        self.teacher_stage, self.student_stage = teacher, student
        self.anneal, self.batch_statistics, self.ablation = anneal, batch_statistics, ablation

    def fit(self, images: Sequence[Tensor], **granted: Any) -> Epochs:
        alignment = self.alignment.apply(self.model, images, self.batch_size)
        yield alignment
        teacher = self.model if self.ablation == "teacher" else deepcopy(self.model)
        if self.ablation != "no_stage1":
            yield from self.train_teacher(teacher, images)
        if self.ablation != "teacher":
            labels = self.label(teacher, images, alignment["alignment/severity"])
            del teacher
            yield from self.train_student(labels, images)

    def train_teacher(self, teacher: Adapter, images: Sequence[Tensor]) -> Epochs:
        stage = self.teacher_stage
        kind = AnchoredConsistency if stage.anchored else PooledConsistency
        consistency = kind(teacher, images, self.batch_size)
        parameters = [*teacher.encoder().parameters(), *consistency.predictor.parameters()]
        schedule = Schedule(stage.epochs, stage.lr, self.anneal)
        with self._norm_mode(teacher, images):
            yield from self.descend("teacher", teacher, parameters, consistency, images, schedule)

    def label(self, teacher: Adapter, images: Sequence[Tensor], severity: float) -> list[Rows]:
        """Run the frozen teacher over the pool, once."""
        labels = []
        for batch in in_order(images, self.batch_size, "Pseudo-labels"):
            rows = pseudo_labels(teacher, batch, self.labelling.scales, self.labelling.flip)
            labels += rows.split()
        return rebalance(labels, self.labelling.balance * severity)

    def train_student(self, labels: Sequence[Rows], images: Sequence[Tensor]) -> Epochs:
        stage = self.student_stage
        box_weight = 0 if self.ablation == "only_classes" else stage.box_weight

        def losses(batch: list[int]) -> dict[str, Tensor]:
            scale, views, targets = uniform(stage.scales), [], []
            for index in batch:
                view = AUGMENTATIONS[stage.augmentation](rescale(images[index], scale))
                flipped = stage.flip and coin()
                views.append(view.flip(-1) if flipped else view)
                targets.append(labels[index].mirror() if flipped else labels[index])
            teacher = Rows.join(targets)
            student = self.model(views, like=teacher)
            terms = distillation_losses(student, teacher, stage.entropy_weight, box_weight)
            if student.proposal_loss is not None and stage.proposal_weight:
                terms["proposals"] = stage.proposal_weight * student.proposal_loss
            return terms

        parameters = parameters_of(self.model, stage.trained)
        schedule = Schedule(stage.epochs, stage.lr, self.anneal)
        with self._norm_mode(self.model, images):
            yield from self.descend("student", self.model, parameters, losses, images, schedule)

    @contextmanager
    def _norm_mode(self, model: Adapter, images: Sequence[Tensor]) -> Iterator[None]:
        """A model that trains on batch statistics predicts with those of the whole pool."""
        if not self.batch_statistics:
            yield
            return
        with norms.batch_statistics(model):
            yield
        norms.blend_statistics(model, in_order(images, self.batch_size, "Statistics"), strength=1)
