"""The oracle: supervised training on the pool's own labels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tta.methods.common.supervised import Supervised
from tta.methods.common.training import Epochs


class Finetune(Supervised):
    uses = ("target_labels",)

    def fit(self, images: Sequence[Tensor], **resources: Any) -> Epochs:
        return self.train(images, resources["target_labels"])
