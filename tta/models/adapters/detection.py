"""What several kinds of detector share."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import batched_nms

from tta.data.images import size_of
from tta.data.samples import Boxes, Size
from tta.models.adapter import Adapter
from tta.models.rows import Rows

Maps = dict[str, Tensor]


def confident_detections(
    model: Adapter, like: Rows | None, size: Size, threshold: float
) -> list[Boxes] | None:
    """Each image's targets for `Rows.detection_loss`, if that loss is wanted."""
    if like is None or like.boxes is None or not torch.is_grad_enabled():
        return None
    detections: list[Any] = [model.decode(rows, size) for rows in like.split()]
    return [boxes[boxes.scores > threshold] for boxes in detections]


class PyramidDetector(Adapter):
    """Its `backbone` gives feature maps of padded images, and NMS picks among its rows."""

    task = "detection"
    stride: int  # The library pads inputs to a multiple of this.
    min_score: float
    max_overlap: float
    max_detections: int

    def encoder(self) -> Any:
        return self.network.backbone

    def _maps(self, pixels: Tensor) -> tuple[Any, Maps]:
        """The library's list of padded images, and their feature maps."""
        width, height = size_of(pixels)
        padded = F.pad(pixels, (0, -width % self.stride, 0, -height % self.stride))
        images = self._image_list(padded, [(height, width)] * len(pixels))
        maps = self.network.backbone(padded)
        return images, {"0": maps} if isinstance(maps, Tensor) else maps

    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        width, height = size_of(pixels)
        levels = []
        for level in self._maps(pixels)[1].values():
            stride = (width + -width % self.stride) / level.shape[-1]
            levels.append(level[..., : math.ceil(height / stride), : math.ceil(width / stride)])
        return levels

    def decode(self, rows: Rows, size: Size) -> Boxes:
        assert rows.boxes is not None
        probs = rows.probs()
        row, label = (probs > self.min_score).nonzero(as_tuple=True)
        boxes = rows.boxes.expand(-1, probs.shape[1], -1)[row, label]
        detections = Boxes.detected(boxes.clamp(0, 1), label, probs[row, label]).trainable()
        keep = batched_nms(detections.xyxy, detections.scores, detections.labels, self.max_overlap)
        return detections[keep[: self.max_detections]]

    @abstractmethod
    def _image_list(self, padded: Tensor, shapes: list[tuple[int, int]]) -> Any: ...
