"""Agreement between detections."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_iou

from tta.data.samples import Boxes
from tta.tasks.agreement import CONFIDENT, Agreement, mean_or_one
from tta.tasks.detection.calibration import MIN_IOU, MIN_SCORE


class BoxAgreement(Agreement):
    def _matched_in(self, others: Sequence[Boxes]) -> Tensor:
        """For each confident detection, whether `others` have it too."""
        matched = []
        for own, other in zip(self.original, others, strict=True):
            own, other = own[own.scores >= CONFIDENT], other[other.scores >= MIN_SCORE]
            overlaps = box_iou(own.xyxy, other.xyxy) >= MIN_IOU
            matched.append((overlaps & (own.labels[:, None] == other.labels)).any(1))
        return torch.cat(matched)

    def diversity(self) -> float:
        return float(sum((boxes.scores >= CONFIDENT).sum() for boxes in self.original))

    def consistency(self) -> float:
        return mean_or_one(self._matched_in(self.augmented))

    def kept_by(self, other: Agreement) -> float:
        return mean_or_one(self._matched_in(other.augmented)[self._matched_in(self.augmented)])

    def noise(self) -> float:
        return 0.5 / math.sqrt(max(self.diversity(), 1))
