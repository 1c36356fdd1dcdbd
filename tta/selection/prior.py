"""Which of a classifier's classes a pool shows, and how often."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.models.rows import Rows

PSEUDO_COUNTS = (1000, 10, 3, 1, 0.3, 0.1, 0.03)
ROUNDS = 3


def _answers(logits: Tensor) -> Tensor:
    return F.one_hot(logits.argmax(1), logits.shape[1]).float()


def _from_the_others(answers: Tensor, pseudo_count: float) -> Tensor:
    """For each image, the log-frequencies of the classes among all other images."""
    return F.normalize(answers.sum(0) - answers + pseudo_count, p=1).log()


def pseudo_count_of(teacher: Sequence[Rows]) -> float | None:
    """The smoothing under which the other images' classes best predict each image's.

    None if most images are alone in their class. A new image is then most likely of a class that
    the pool lacks (Good, 1953), and the commonest answers are only the teacher's usual errors.
    """
    answers = _answers(Rows.join(teacher).logits)
    if (answers.sum(0) == 1).sum() > len(answers) / 2:
        return None
    return max(PSEUDO_COUNTS, key=lambda n: float((answers * _from_the_others(answers, n)).sum()))


def with_prior(teacher: Sequence[Rows], pseudo_count: float) -> list[Rows]:
    rows = Rows.join(teacher)
    logits = rows.logits
    for _ in range(ROUNDS):
        logits = rows.logits + _from_the_others(_answers(logits), pseudo_count)
    return replace(rows, logits=logits).split()


def log_prior(teacher: Sequence[Rows], pseudo_count: float) -> Tensor:
    """`(classes,)`, and 0 for the commonest."""
    counts = Rows.join(teacher).probs().sum(0) + pseudo_count
    return torch.log(counts / counts.max())
