"""Learning-rate schedules, for torch's `LambdaLR`."""

import math
from collections.abc import Callable, Sequence

Schedule = Callable[[int, int], float]  # The rate at a step, from 0, given the number of steps.
WARMUP = 0.2  # Adam's first steps are its largest and least informed.


def constant(lr: float) -> Schedule:
    return lambda step, steps: lr


def triangle(done: float) -> float:
    """Rises from 0 to 1 during the warm-up, and falls back to 0 as `done` reaches 1."""
    return min(done / WARMUP, (1 - done) / (1 - WARMUP))


def triangular(lr: float) -> Schedule:
    return lambda step, steps: lr * triangle((step + 0.5) / steps)


def inverse_decay(lr: float) -> Schedule:
    """SHOT's schedule."""
    return lambda step, steps: lr * (1 + 10 * (step / steps)) ** -0.75


def warmup_then_decay(warmup: float, drops: Sequence[float] | None) -> Schedule:
    """Peaks at 1. It falls tenfold at each of `drops`, or without any along a cosine.

    Both arguments are fractions of the steps.
    """

    def schedule(step: int, steps: int) -> float:
        done = (step + 0.5) / steps
        if done < warmup:
            return done / warmup
        if drops is None:
            return (1 + math.cos(math.pi * done)) / 2
        return 0.1 ** sum(done >= drop for drop in drops)

    return schedule
