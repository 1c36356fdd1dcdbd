"""Picking one of `auto`'s candidates, and giving an account of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from tta.methods.common.candidates import MIN_IMAGES, Candidate, CrossFitting
from tta.models.adapter import Adapter
from tta.models.restriction import excluded_classes, unrestricted
from tta.models.rows import Rows
from tta.selection.choice import Choice
from tta.selection.judge import WORTHWHILE, Judge, predictions_of
from tta.selection.names import are_placeholders

ROOM = 3.0  # Points. A student closes only a part of the gap to its teacher.
RARE = 0.1  # Of the number of images that show the commonest class.
PRIOR, STUDENT, LABELLED = "class prior", "student", "labelled images"
ENSEMBLE = "the candidates' mean"


@dataclass(frozen=True)
class Beliefs:
    """What is taken to be true of the pool's images."""

    labels: Sequence[Rows]  # What a student learns.
    judge: Judge
    origin: str = ENSEMBLE
    has_names: bool = False  # Whether they come from a guide that knows the class names.
    caution: float = 1.0  # The share of its margin by which a candidate must lead.


def best_of(
    new: Sequence[Candidate], old: Candidate, source: Candidate, beliefs: Beliefs
) -> Candidate:
    """Of `old` and the `new` ones that are better than the source beyond noise.

    True labels rarely do harm, so for what has learnt from them a lead within the noise will do.
    """
    judge = beliefs.judge

    def is_eligible(one: Candidate) -> bool:
        if LABELLED in one.steps:
            return judge.gain(one.predictions, source.predictions).value >= WORTHWHILE
        return judge.is_better(one.predictions, source.predictions, beliefs.caution)

    def skill(one: Candidate) -> float:
        return judge.skill(one.predictions, source.predictions).value

    return max([old, *filter(is_eligible, new)], key=skill)


def choose_untrained(model: Adapter, images: Sequence[Tensor], batch_size: int) -> Choice:
    """Give `model` the statistics or the filter that the candidates' mean finds best, if any."""
    if len(images) < MIN_IMAGES:
        return Choice("could not tell")
    pool = CrossFitting(model, images, batch_size)
    source = pool.unchanged()
    tried, mean = pool.untrained(source)
    beliefs = Beliefs(mean, Judge(model, mean))
    best = best_of(tried, source, source, beliefs)
    model.load_state_dict(pool.weights(best), strict=False)
    return account_of(best, tried, beliefs, model, model.class_words())


def account_of(
    best: Candidate,
    tried: Sequence[Candidate],
    beliefs: Beliefs,
    model: Adapter,
    words: Sequence[str],
) -> Choice:
    """The first of `tried` is the source."""
    (source, *others), judge = tried, beliefs.judge
    gains = {other.name: judge.gain(other.predictions, source.predictions) for other in others}
    with_labels = f" and {len(judge.known)} labelled images" if judge.known else ""
    choice = Choice("improved", best.name, beliefs.origin + with_labels, gains)
    has_true_scale = beliefs.has_names and not model.located
    if has_true_scale and excluded_classes(model).any():
        free = predictions_of(model, unrestricted(model, source.rows))
        choice = replace(choice, restriction_gain=judge.gain(source.predictions, free))
    if best is source:
        could_help = any(gain.value + gain.margin > ROOM for gain in gains.values())
        is_sure = beliefs.origin != ENSEMBLE and judge.skill(source.predictions).is_clear()
        outcome: Any = "nothing helped" if is_sure and not could_help else "could not tell"
        return replace(choice, outcome=outcome)
    if has_true_scale:
        choice = replace(choice, estimated_gain=gains[best.name])
    if any(step in best.name for step in (PRIOR, STUDENT, LABELLED)):
        shown = map(judge.task.class_counts, judge.references[0])
        counts = Counter(index for classes in shown for index in classes)
        few = RARE * max(counts.values(), default=0)
        is_known = ~excluded_classes(model) & ~(are_placeholders(words) & beliefs.has_names)
        absent = [word for n, word in enumerate(words) if is_known[n] and counts[n] <= few]
        choice = replace(choice, absent_classes=absent)
    return choice
