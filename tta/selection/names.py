"""Whether a model's class names mean something to a guide."""

import re
from collections.abc import Sequence

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from tta.models.adapter import Adapter
from tta.tasks.classification.words import in_words

PLACEHOLDER = re.compile(r"n/a|background|((label|class) ?)?\d+", re.IGNORECASE)


def words_for(model: Adapter) -> list[str]:
    """A thousand unnamed classes are taken for ImageNet's. The pool shows whether they are."""
    words = model.class_words()
    if len(words) == 1000 and are_placeholders(words).all():
        from timm.data import ImageNetInfo

        return [in_words(name) for name in ImageNetInfo().label_names()]
    return words


def are_placeholders(words: Sequence[str]) -> Tensor:
    return torch.tensor([bool(PLACEHOLDER.fullmatch(word)) for word in words])


def are_mixed_up(guide: Tensor, model: Tensor) -> bool:
    """Given both sides' class for each image: whether they agree more with the names swapped.

    Swaps are found on one half of the images, and counted on the other.
    """
    classes, guide = guide.cpu().unique(return_inverse=True)
    answers = (model.cpu()[:, None] == classes).float()
    guesses = torch.eye(len(classes))[guide]
    renamed = guide.clone()
    for fold in (0, 1):
        counts = guesses[fold::2].T @ answers[fold::2] + torch.eye(len(classes)) / 2
        swaps = torch.as_tensor(linear_sum_assignment(counts, maximize=True)[1])
        renamed[1 - fold :: 2] = swaps[guide[1 - fold :: 2]]
    changes = answers.gather(1, renamed[:, None]) - answers.gather(1, guide[:, None])
    return bool(changes.sum() > 2 * changes.abs().sum().sqrt())  # A sign test.
