"""Trying several changes to a model, and keeping one only if a label-free judge finds it better.

`docs/auto.md` says what each part is for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from tta.data.samples import Label
from tta.methods.common.candidates import MIN_IMAGES, Candidate, CrossFitting
from tta.methods.common.choosing import (
    ENSEMBLE,
    LABELLED,
    PRIOR,
    ROOM,
    STUDENT,
    Beliefs,
    account_of,
    best_of,
)
from tta.methods.common.distillation import rebalance
from tta.methods.common.named import GuidedByNames
from tta.methods.common.refinement import PEERS, Refinement
from tta.methods.common.self_training import StudentStage
from tta.methods.common.student import Lessons
from tta.methods.common.training import Epochs
from tta.models.adapter import Adapter
from tta.models.guides.encoder import Guide
from tta.models.io import hub
from tta.models.rows import Rows
from tta.selection import prior
from tta.selection.choice import Choice
from tta.selection.judge import Judge, predictions_of
from tta.selection.teachers import Teacher, teacher_for
from tta.utils.options import Fraction

SWAPPED = (
    "{} was left out: it agrees better with the model if some class names are swapped. "
    "Check the names and their order."
)
NO_SHIFT = (
    "No shift showed: no filter brings the images nearer to the model's statistics, and the "
    "candidates move its predictions no more than a mirror does."
)
UNRELATED = (
    "{} and the model agree no more than by chance, so the images may show none of its classes. "
    "Check the names. If the guide cannot know such classes, set the option guide.name to null."
)


@dataclass(eq=False, kw_only=True)
class Auto(GuidedByNames):
    takes_labels = True

    encoder: Guide | None  # The guide where names mean nothing.
    refinement: Refinement
    balance: NonNegativeFloat
    teacher_scales: Sequence[PositiveFloat]  # The model's views, beside a guide by names.
    class_prior: bool
    rounds: NonNegativeInt  # Of training. They end sooner if one has gained little.
    training: StudentStage  # Its rate is relative to the size of each tensor's weights.
    training_batch: PositiveInt
    labelled_epochs: PositiveInt
    frozen: Fraction

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choice = Choice("could not tell")
        self.known: Sequence[Label] = ()

    def fit(self, images: Sequence[Tensor], **resources: Any) -> Epochs:
        if len(images) < MIN_IMAGES:
            self.notes.append(f"Under {MIN_IMAGES} images can show nothing. Nothing was tried.")
            return
        self.known = resources.get("known_labels", ())
        size = min(self.batch_size, self.training_batch)
        lessons = Lessons(self.training, size, self.frozen, images, self.known, self.notes)
        pool = CrossFitting(self.model, images, self.batch_size)
        source = pool.unchanged()
        teacher = self._teacher(source, images)
        # A detector would run again for the mean, and its guide judges without it.
        needs_mean = bool(self.known) or not (teacher and self.model.located)
        tried, mean = pool.untrained(source, needs_mean, keeps_rows=teacher is not None)
        teacher, reason_to_stop = self._vetted(teacher, pool, tried, mean)
        if reason_to_stop:
            self.notes.append(reason_to_stop)
            beliefs = self._beliefs(None, None, mean)
            self.choice = account_of(source, tried, beliefs, self.model, self.words)
            return
        if self.model.located and not teacher:
            mean = pool.with_equalized(mean)
        if self.known:
            tuned, mean = self._fine_tuned(pool, lessons, tried, mean)
            tried.append(tuned)
        refined = None if teacher and self.model.located else self._refined(mean, images)
        beliefs = self._beliefs(teacher, refined, mean)
        best = best_of(tried, source, source, beliefs)
        yield self._progress(best, source, beliefs)

        if teacher:  # One good candidate is a better partner for it than the mean of all.
            views = pool.views(best, self.teacher_scales)
            views = pool.with_equalized(views) if self.model.located else views
            beliefs = self._beliefs(teacher, refined, views, for_students=True)
        if pseudo_count := self._pseudo_count(beliefs):
            labels = prior.with_prior(beliefs.labels, pseudo_count)
            beliefs = replace(
                beliefs, labels=labels, judge=Judge(self.model, labels, known=self.known)
            )
            tried.append(pool.fit(best, PRIOR, partial(_add_prior, labels, pseudo_count)))
            best = best_of(tried[-1:], best, source, beliefs)
            yield self._progress(best, source, beliefs)
        for _ in range(self.rounds):
            if not self._has_room(best, beliefs):
                break
            parent = best
            student = pool.fit(parent, STUDENT, partial(lessons.distil, beliefs.labels))
            tried += [student, pool.halfway(parent, student)]
            best = best_of(tried[-2:], parent, source, beliefs)
            yield self._progress(best, source, beliefs)
            if beliefs.judge.gain(best.predictions, parent.predictions).value < ROOM:
                break

        self.choice = account_of(best, tried, beliefs, self.model, self.words)
        self.model.load_state_dict(pool.weights(best), strict=False)
        # Each half has learnt from half of the pool. Training that helped is repeated on all.
        if STUDENT in best.name:
            pool.half_step(self.model, partial(lessons.distil, beliefs.labels))
        elif LABELLED in best.name:
            lessons.fine_tune(self.labelled_epochs, self.model, slice(None))

    def _teacher(self, source: Candidate, images: Sequence[Tensor]) -> Teacher | None:
        if self.can_ask_guide and not self.model.multi_label:
            with hub.if_in_reach(str(self.guide.name), self.notes):
                return teacher_for(self.model, source.rows, self.guide_rows(images))
        return None

    def _vetted(
        self,
        teacher: Teacher | None,
        pool: CrossFitting,
        tried: Sequence[Candidate],
        mean: Sequence[Rows],
    ) -> tuple[Teacher | None, str | None]:
        """The teacher if it can be trusted, and any reason to leave the model as it is."""
        predictions = [candidate.predictions for candidate in tried]
        if teacher and teacher.has_swapped_names(predictions):
            teacher = None
            self.notes.append(SWAPPED.format(self.guide.name))
        if teacher and not teacher.agrees(predictions):
            if not self.known:
                return None, UNRELATED.format(self.guide.name)
            teacher = None
            self.notes.append(UNRELATED.format(self.guide.name))
        # The encoder's patches are coarse. It teaches an unshifted model only its own errors.
        needs_a_shift = self.model.located and not teacher and not self.known
        if needs_a_shift and not pool.shows_a_shift(tried[0], mean):
            return None, NO_SHIFT
        return teacher, None

    def _fine_tuned(
        self, pool: CrossFitting, lessons: Lessons, tried: Sequence[Candidate], mean: list[Rows]
    ) -> tuple[Candidate, list[Rows]]:
        """The best candidate so far, trained on the labelled images, and the rows to go on with."""
        source, judge = tried[0], Judge(self.model, mean, known=self.known)
        parent = best_of(tried, source, source, Beliefs(mean, judge))
        tuned = pool.fit(parent, LABELLED, partial(lessons.fine_tune, self.labelled_epochs))
        is_ahead = judge.gain(tuned.predictions, predictions_of(self.model, mean)).value > 0
        return tuned, list(tuned.rows) if is_ahead else mean

    def _refined(self, mean: Sequence[Rows], images: Sequence[Tensor]) -> list[Rows] | None:
        """Rows that look alike to the encoder correct each other, if a class has several."""
        has_peers = sum(map(len, mean)) >= PEERS * len(self.model.classes)
        if self.encoder and has_peers and not self.model.multi_label:
            with hub.if_in_reach(self.encoder.name, self.notes):
                labels = rebalance(mean, self.balance)
                return self.refinement.of_pool(
                    self.encoder, self.model, labels, images, self.batch_size
                )
        return None

    def _beliefs(
        self,
        teacher: Teacher | None,
        refined: Sequence[Rows] | None,
        own: Sequence[Rows],
        for_students: bool = False,
    ) -> Beliefs:
        labels = refined or own
        if not teacher:
            origin = self.encoder.name if self.encoder and refined else ENSEMBLE
            return Beliefs(labels, Judge(self.model, labels, known=self.known), origin)
        labels = teacher.labels(labels)
        judge = Judge(self.model, *teacher.references(labels, for_students), known=self.known)
        caution = teacher.caution if for_students else 1
        return Beliefs(labels, judge, str(self.guide.name), has_names=True, caution=caution)

    def _pseudo_count(self, beliefs: Beliefs) -> float | None:
        """None if a class prior is not to be tried."""
        if not self.class_prior or self.model.located or beliefs.origin == ENSEMBLE:
            return None
        return prior.pseudo_count_of(beliefs.labels) if self.model.head().has_bias else None

    def _has_room(self, best: Candidate, beliefs: Beliefs) -> bool:
        """Without a guide, a student would only be judged by how well it copies its own kin."""
        if beliefs.origin == ENSEMBLE and not self.known:
            return False
        taught = predictions_of(self.model, beliefs.labels)
        return beliefs.judge.skill(taught, best.predictions).value >= ROOM

    def _progress(self, best: Candidate, source: Candidate, beliefs: Beliefs) -> dict[str, float]:
        return {"auto/gain": beliefs.judge.gain(best.predictions, source.predictions).value}


@torch.no_grad()
def _add_prior(labels: Sequence[Rows], pseudo_count: float, model: Adapter, part: slice) -> None:
    model.head().add_bias(prior.log_prior(labels[part], pseudo_count))
