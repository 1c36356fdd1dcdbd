"""TeST: Test-time Self-Training (Sinha et al., WACV 2023), https://arxiv.org/abs/2209.11459.

`conf/method/test_paper.yaml` holds the printed settings. `conf/method/test.yaml` departs from
them; `docs/test.md` lists each departure with its measurement.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torchvision.transforms.v2.functional import equalize

from tta.batches import in_order
from tta.data.augment import Photometric, Scales, coin, rescale, uniform
from tta.methods.alignment import SHIFT_IMAGES, Alignment, shift_of
from tta.methods.base import Epochs, Method, Schedule, trainable
from tta.methods.consistency import AnchoredConsistency, PooledConsistency
from tta.methods.descent import Descent
from tta.methods.distillation import distillation_losses, pseudo_labels, rebalance
from tta.models import norms
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.options import Fraction


@dataclass(frozen=True)
class TeacherStage:
    epochs: PositiveInt
    lr: PositiveFloat
    strong: Photometric | None  # The anchored form's strong view; null for the printed form.


@dataclass(frozen=True)
class Labelling:
    scales: Annotated[Sequence[PositiveFloat], Field(min_length=1)]
    equalize: bool
    balance: NonNegativeFloat


@dataclass(frozen=True)
class StudentStage:
    epochs: PositiveInt
    lr: PositiveFloat
    unshifted_lr: Fraction  # The share of `lr` that is used when no shift is measured.
    strong: Photometric
    flip: bool
    scales: Scales
    entropy_weight: NonNegativeFloat
    box_weight: NonNegativeFloat
    detection_weight: NonNegativeFloat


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
        frozen: Fraction,
        anneal: bool,
        batch_statistics: bool,
        ablation: Literal["no_stage1", "only_classes", "teacher"] | None,
    ) -> None:
        super().__init__(model, batch_size)
        self.alignment, self.labelling = alignment, labelling
        self.teacher_stage, self.student_stage, self.frozen = teacher, student, frozen
        self.anneal, self.batch_statistics, self.ablation = anneal, batch_statistics, ablation

    def fit(self, images: Sequence[Tensor], **granted: Any) -> Epochs:
        may_equalize = self.labelling.equalize and self.ablation != "teacher"
        source = deepcopy(self.model) if may_equalize and self._equalizing_helps(images) else None
        alignment = self.alignment.apply(self.model, images, self.batch_size)
        yield alignment | {"labelling/equalized": float(source is not None)}
        teacher = self.model if self.ablation == "teacher" else deepcopy(self.model)
        if self.ablation != "no_stage1":
            yield from self.train_teacher(teacher, images)
        if self.ablation != "teacher":
            severity = alignment["alignment/severity"]
            labels = self.label(teacher, source, images, severity)
            del teacher, source
            yield from self.train_student(labels, images, severity)

    def _equalizing_helps(self, images: Sequence[Tensor]) -> bool:
        """Whether histogram equalisation brings the pool closer to the stored statistics."""
        if not norms.has_tracked_statistics(self.model):
            return False
        equalized = [equalize(image) for image in images[:SHIFT_IMAGES]]
        before, after = (
            shift_of(self.model, pool, self.batch_size) for pool in (images, equalized)
        )
        return after < before

    def train_teacher(self, teacher: Adapter, images: Sequence[Tensor]) -> Epochs:
        stage = self.teacher_stage
        consistency = (
            AnchoredConsistency(teacher, images, self.batch_size, stage.strong)
            if stage.strong
            else PooledConsistency(teacher, images)
        )
        parameters = trainable(teacher.encoder(), teacher, self.frozen)
        parameters += consistency.predictor.parameters()
        descent = Descent("teacher", teacher, parameters)
        schedule = Schedule(stage.epochs, stage.lr, self.anneal)
        with self._norm_mode(teacher, images):
            yield from self.descend(descent, consistency, images, schedule)

    def label(
        self, teacher: Adapter, source: Adapter | None, images: Sequence[Tensor], severity: float
    ) -> list[Rows]:
        """Run the frozen teacher over the pool, once.

        If the `source` model is given, its view of the equalised images counts as much.
        """
        labels = []
        for batch in in_order(images, self.batch_size, "Pseudo-labels"):
            voters = [(teacher, batch)]
            if source is not None:
                voters.append((source, [equalize(image) for image in batch]))
            labels += pseudo_labels(voters, self.labelling.scales).split()
        return rebalance(labels, self.labelling.balance * severity)

    def train_student(
        self, labels: Sequence[Rows], images: Sequence[Tensor], severity: float
    ) -> Epochs:
        stage = self.student_stage
        if self.ablation == "only_classes":
            stage = replace(stage, box_weight=0, detection_weight=0)

        def losses(batch: list[int]) -> dict[str, Tensor]:
            scale, views, targets = uniform(stage.scales), [], []
            for index in batch:
                view = stage.strong(rescale(images[index], scale))
                flipped = stage.flip and coin()
                views.append(view.flip(-1) if flipped else view)
                targets.append(labels[index].mirror() if flipped else labels[index])
            teacher = Rows.join(targets)
            student = self.model(views, like=teacher)
            return distillation_losses(
                student, teacher, stage.entropy_weight, stage.box_weight, stage.detection_weight
            )

        descent = Descent("student", self.model, trainable(self.model, self.model, self.frozen))
        lr = stage.lr * (stage.unshifted_lr + (1 - stage.unshifted_lr) * severity)
        schedule = Schedule(stage.epochs, lr, self.anneal)
        with self._norm_mode(self.model, images):
            yield from self.descend(descent, losses, images, schedule)

    @contextmanager
    def _norm_mode(self, model: Adapter, images: Sequence[Tensor]) -> Iterator[None]:
        """A model that trains on batch statistics predicts with those of the whole pool."""
        if not self.batch_statistics:
            yield
            return
        with norms.batch_statistics(model):
            yield
        norms.blend_statistics(model, in_order(images, self.batch_size, "Statistics"), strength=1)
