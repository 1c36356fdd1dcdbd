"""ETA, the source-free form of EATA (Niu et al., ICML 2022), https://arxiv.org/abs/2204.02610."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.nn import functional as F

from tta.methods.common.optim import Losses
from tta.methods.online import Batch, Learner
from tta.models.rows import Rows
from tta.utils.options import Fraction

MOMENTUM = 0.9
# A one-hot row's cosine with a uniform prediction is 1/sqrt(classes). The published thresholds are
# near this multiple of it: 0.4 for 10 classes, 0.1 for 100 and 126, 0.05 for 1,000.
REDUNDANCY = 1.3


@dataclass(eq=False, kw_only=True)
class ETA(Learner):
    """Lower the entropy of rows that are confident, and unlike those learned from lately."""

    margin: Fraction  # Of the highest possible entropy.
    redundancy: Fraction | None  # The cosine above which a row is dropped; null suits any classes.

    compares_classes = True
    state_attributes: ClassVar[tuple[str, ...]] = ("mean_probs",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.mean_probs: Tensor | None = None  # A moving average over the rows learned from.

    def losses(self, images: Batch) -> tuple[Rows, Losses]:
        rows = self.model(images)
        objects = self.objects(rows)
        classes = len(self.model.classes)
        entropy = objects.entropy()
        probs = objects.probs().detach()
        margin = self.margin * math.log(classes)
        kept = entropy < margin
        if self.mean_probs is not None:
            limit = REDUNDANCY / math.sqrt(classes) if self.redundancy is None else self.redundancy
            kept &= F.cosine_similarity(self.mean_probs[None], probs) < limit
        if not kept.any():
            return rows, {}
        mean = probs[kept].mean(0)
        self.mean_probs = mean if self.mean_probs is None else mean.lerp(self.mean_probs, MOMENTUM)
        entropy = entropy[kept]
        return rows, {"entropy": ((margin - entropy.detach()).exp() * entropy).mean()}
