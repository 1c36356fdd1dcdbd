"""No adaptation: the score that every method has to beat."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tta.methods.base import Epochs, Method


class Source(Method):
    def fit(self, images: Sequence[Tensor], **granted: Any) -> Epochs:
        return iter(())
