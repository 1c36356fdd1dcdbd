"""Agreement between masks."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tta.tasks.agreement import Agreement, effective_number, mean_or_one
from tta.tasks.segmentation.metric import confusion

SMALLEST_CLASS = 0.002  # Of the pixels. The overlap of a smaller class is mostly noise.


class MaskAgreement(Agreement):
    def diversity(self) -> float:
        return effective_number(torch.stack(list(self.original)).flatten())

    def _counts(self, others: Sequence[Tensor], only_consistent: bool) -> tuple[Tensor, Tensor]:
        """A confusion matrix, and which of its classes are large enough to count."""
        original, other = torch.stack(list(self.original)), torch.stack(list(others))
        classes = int(max(original.max(), other.max())) + 1
        if only_consistent:
            is_consistent = original == torch.stack(list(self.augmented))
            original, other = original[is_consistent], other[is_consistent]
        counts = confusion(original, other, classes)[:, :-1]
        return counts, counts.sum(1) > SMALLEST_CLASS * counts.sum()

    def consistency(self) -> float:
        counts, is_large = self._counts(self.augmented, only_consistent=False)
        iou = counts.diag() / (counts.sum(0) + counts.sum(1) - counts.diag())
        return mean_or_one(iou[is_large])

    def kept_by(self, other: Agreement) -> float:
        counts, is_large = self._counts(other.augmented, only_consistent=True)
        return mean_or_one((counts.diag() / counts.sum(1))[is_large])
