"""The orders in which a stream presents its images."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator


def correlated(classes: Sequence[int], dirichlet: float | None, random: Generator) -> list[int]:
    """Positions that put equal classes next to each other, and otherwise keep their order.

    Without `dirichlet` they are sorted by class. With it, each class is spread over as many time
    slots as there are classes, by Dirichlet shares; within a slot, classes come in random order.
    """
    if dirichlet is None:
        return np.argsort(classes, kind="stable").tolist()
    members = [np.flatnonzero(np.equal(classes, label)) for label in np.unique(classes)]
    slots: list[list[np.ndarray]] = [[] for _ in members]
    filled = np.zeros(len(slots))
    for positions in members:
        vacant = np.flatnonzero(filled < len(classes) / len(slots))
        ends = random.dirichlet([dirichlet] * len(vacant)).cumsum()[:-1] * len(positions)
        for slot, part in zip(vacant, np.split(positions, ends.round().astype(int)), strict=True):
            slots[slot].append(part)
            filled[slot] += len(part)
    runs = [slot[number] for slot in slots for number in random.permutation(len(slot))]
    return np.concatenate(runs).tolist()
