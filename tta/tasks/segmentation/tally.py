"""Mean intersection over union, image by image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tta.tasks.segmentation.metric import confusion, hits_and_unions
from tta.tasks.tally import Tally


class IoUTally(Tally):
    """Over the classes that the references show, so that all models are scored on the same."""

    def __init__(
        self, predictions: Sequence[Tensor], references: Sequence[Tensor], classes: int
    ) -> None:
        columns = []
        for prediction, reference in zip(predictions, references, strict=True):
            counts = confusion(reference, prediction, classes)
            columns.append(torch.stack([*hits_and_unions(counts), counts.sum(1)]))
        self.counts = torch.stack(columns, 1).float()  # (3, images, classes)

    def scores(self, weights: Tensor) -> Tensor:
        hits, unions, shown = weights @ self.counts
        return 100 * (hits / unions.clamp(min=1)).sum(1) / (shown > 0).sum(1).clamp(min=1)
