"""TeST's stage 2: a frozen teacher labels the pool once, and a student learns from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torchvision.transforms.v2.functional import equalize

from tta.data.transforms import Photometric, Scales, coin, uniform
from tta.methods.base import Method, trainable
from tta.methods.common import schedules
from tta.methods.common.bn_adapt import Alignment, shift_of, suits_equalizing
from tta.methods.common.choosing import choose_untrained
from tta.methods.common.confidence import cap_confidence
from tta.methods.common.distillation import (
    distillation_losses,
    pseudo_labels,
    rebalance,
    scaled_view,
)
from tta.methods.common.illumination import Relighting
from tta.methods.common.optim import Losses, Trainer
from tta.methods.common.refinement import PEERS
from tta.methods.common.training import (
    BatchLosses,
    Epochs,
    PoolBatches,
    TrainingLoop,
)
from tta.models import norms
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.utils.batches import in_order
from tta.utils.options import Fraction

NO_SHIFT = (
    "No shift was measured, so the model is unchanged. The option {}.ramp=null adapts anyway."
)
UNTRAINED = (
    f"Nothing was trained: with under {PEERS} images for each class, self-training does harm. "
    "method=auto has a guide that can teach, and the option judged=false trains anyway."
)


@dataclass(frozen=True)
class Labelling:
    scales: Annotated[Sequence[PositiveFloat], Field(min_length=1)]
    equalize: bool
    balance: NonNegativeFloat


@dataclass(frozen=True)
class StudentStage:
    epochs: PositiveInt
    lr: PositiveFloat
    strong: Photometric
    flip: bool
    scales: Scales
    entropy_weight: NonNegativeFloat
    box_weight: NonNegativeFloat
    detection_weight: NonNegativeFloat

    def losses(self, model: Adapter, images: Sequence[Tensor], labels: Sequence[Rows]) -> Losses:
        """On a random view of each image of a batch."""
        scale = uniform(self.scales)
        views, targets = [], []
        for image, label in zip(images, labels, strict=True):
            view = self.strong(scaled_view(image, scale))
            flipped = self.flip and coin()
            views.append(view.flip(-1) if flipped else view)
            targets.append(label.mirror() if flipped else label)
        return self.distil(model, views, Rows.join(targets))

    def distil(self, model: Adapter, views: Sequence[Tensor], teacher: Rows) -> Losses:
        weights = self.entropy_weight, self.box_weight, self.detection_weight
        return distillation_losses(model(views, like=teacher), teacher, *weights)


@dataclass(eq=False, kw_only=True)
class SelfTraining(Method):
    alignment: Alignment
    relighting: Relighting | None
    labelling: Labelling
    student: StudentStage
    frozen: Fraction
    anneal: bool
    cap_confidence: bool
    batch_statistics: bool
    judged: bool  # Whether `auto`'s judge takes over if a classifier's pool must lack classes.

    def align(
        self, images: Sequence[Tensor], for_labelling: bool = True
    ) -> tuple[Adapter | None, dict[str, float]]:
        """Adapt the norm statistics. A pool of severity 0 shows no shift, and is not trained on.

        Beside the metrics it gives a copy of the source model, if that is to label the pool too:
        when equalised images lie closer to its statistics than the raw ones do.
        """
        lacks_classes = not self.model.located and len(images) < PEERS * len(self.model.classes)
        if self.judged and lacks_classes:
            self.choice = choose_untrained(self.model, images, self.batch_size)
            self.notes.append(UNTRAINED)
            return None, {"alignment/severity": 0.0}
        is_tracked = norms.has_tracked_statistics(self.model)
        source = None
        shift = None
        if for_labelling and self.labelling.equalize and is_tracked:
            shift = shift_of(self.model, images, self.batch_size)
            if suits_equalizing(self.model, images, self.batch_size, shift):
                source = deepcopy(self.model)

        if self.relighting and not is_tracked:
            option = "relighting"
            metrics = self.relighting.apply(self.model, images, self.batch_size)
        else:
            option = "alignment"
            metrics = self.alignment.apply(self.model, images, self.batch_size, shift)
        if not metrics["alignment/severity"]:
            self.notes.append(NO_SHIFT.format(option))
        return source, metrics | {"labelling/equalized": float(source is not None)}

    def label(
        self, teacher: Adapter, source: Adapter | None, images: Sequence[Tensor]
    ) -> list[Rows]:
        """Run the frozen teacher over the pool, once.

        If the `source` model is given, its view of the equalised images counts as much.
        """
        labels = []
        for batch in in_order(images, self.batch_size, "Pseudo-labels"):
            ensemble = [(teacher, batch)]
            if source is not None:
                ensemble.append((source, [equalize(image) for image in batch]))
            labels += pseudo_labels(ensemble, self.labelling.scales).split()
        return labels

    def balanced(self, labels: Sequence[Rows], severity: float) -> list[Rows]:
        return rebalance(labels, self.labelling.balance * severity)

    def recalibrate(self, labels: Sequence[Rows], images: Sequence[Tensor]) -> None:
        """`labels` are the teacher's, before any balancing."""
        if self.cap_confidence:
            cap_confidence(self.model, labels, images, self.batch_size)

    def train_student(
        self, labels: Sequence[Rows], images: Sequence[Tensor], severity: float
    ) -> Epochs:
        stage = self.student

        def losses(batch: list[int]) -> Losses:
            return stage.losses(self.model, [images[i] for i in batch], [labels[i] for i in batch])

        trainer = Trainer("student", self.model, trainable(self.model, self.model, self.frozen))
        lr = stage.lr * severity
        yield from self.train(self.model, trainer, losses, images, stage.epochs, lr)

    def train(
        self,
        model: Adapter,
        trainer: Trainer,
        losses: BatchLosses,
        images: Sequence[Tensor],
        epochs: int,
        lr: float,
    ) -> Epochs:
        """Run one stage, the teacher's or the student's."""
        batches = PoolBatches(images, self.batch_size)
        schedule = schedules.triangular(lr) if self.anneal else schedules.constant(lr)
        with self.norm_mode(model, images):
            yield from TrainingLoop(trainer, batches, epochs, schedule).run(losses)
        self.notes += trainer.warnings()

    @contextmanager
    def norm_mode(self, model: Adapter, images: Sequence[Tensor]) -> Iterator[None]:
        """A model that trains on batch statistics predicts with those of the whole pool."""
        if not self.batch_statistics:
            yield
            return
        with norms.batch_statistics(model):
            yield
        norms.blend_statistics(model, in_order(images, self.batch_size, "Statistics"), strength=1)
