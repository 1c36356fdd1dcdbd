"""What every library's Faster R-CNN (Ren et al., 2015) has in common. Rows are proposals."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import batched_nms, box_iou

from tta.data.images import size_of
from tta.data.samples import Boxes, Size
from tta.models.adapter import Adapter
from tta.models.rows import Rows

CONFIDENT = 0.5  # Paired detections above this score train the proposal network.
MATCHED_IOU = 0.5
Maps = dict[str, Tensor]


def outside_crowds(proposals: Tensor, targets: Boxes, size: Size) -> Tensor:
    """`(N,)`: false for the proposals, in pixels, that would teach that a crowd is background."""
    fractions = proposals / proposals.new_tensor(size * 2)
    is_object = (box_iou(fractions, targets.trainable().xyxy) >= MATCHED_IOU).any(1)
    return is_object | ~targets.in_crowd(fractions)


@contextmanager
def ignoring_crowds(rpn: Any, method: str, targets: Sequence[Boxes], size: Size) -> Iterator[None]:
    """Give background anchors within crowds the label -1, which both libraries ignore.

    `method` names the proposal network's method that labels anchors. Neither has a hook for this.
    """
    label_anchors = getattr(rpn, method)

    def label_outside_crowds(anchors: Any, objects: Any) -> Any:
        labels, matched = label_anchors(anchors, objects)
        # torchvision lists each image's anchors, and detectron2 each level's.
        is_tensor = isinstance(anchors[0], Tensor)
        pixels = anchors[0] if is_tensor else torch.cat([level.tensor for level in anchors])
        fractions = pixels / pixels.new_tensor(size * 2)
        for own, boxes in zip(labels, targets, strict=True):
            own[(own == 0) & boxes.in_crowd(fractions)] = -1
        return labels, matched

    setattr(rpn, method, label_outside_crowds)
    try:
        yield
    finally:
        delattr(rpn, method)


class ProposalDetector(Adapter):
    task = "detection"
    family = "faster_rcnn"
    stride: int  # The library pads inputs to a multiple of this.
    min_score: float
    max_overlap: float
    max_detections: int

    def encoder(self) -> Any:
        return self.network.backbone

    def instance_readers(self) -> Sequence[Any]:
        return [self.network.roi_heads.box_predictor]

    def class_layer(self) -> Any:
        return self.network.roi_heads.box_predictor.cls_score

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

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        images, maps = self._maps(pixels)
        scale = torch.tensor(size_of(pixels) * 2).to(pixels, non_blocking=True)
        detection_loss = None
        if like is None:
            with torch.no_grad():
                proposals = self._propose(images, maps)
        else:
            proposals = [rows.regions * scale for rows in like.split()]
        if confident := self._confident(like, size_of(pixels), CONFIDENT):
            detection_loss = self._proposal_loss(images, maps, confident, size_of(pixels))
        features, logits, boxes = self._heads(images, maps, proposals)
        counts, regions = list(map(len, proposals)), torch.cat(proposals) / scale
        image = torch.repeat_interleave(torch.tensor(counts)).to(self.device, non_blocking=True)
        return Rows(
            logits,
            "background",
            image,
            len(pixels),
            regions,
            boxes / scale,
            features,
            detection_loss,
            counts,
        )

    def decode(self, rows: Rows, size: Size) -> Boxes:
        assert rows.boxes is not None
        probs = rows.probs()
        row, label = (probs > self.min_score).nonzero(as_tuple=True)
        boxes = rows.boxes.expand(-1, probs.shape[1], -1)[row, label]
        found = Boxes.detected(boxes.clamp(0, 1), label, probs[row, label]).trainable()
        keep = batched_nms(found.xyxy, found.scores, found.labels, self.max_overlap)
        return found[keep[: self.max_detections]]

    @abstractmethod
    def _image_list(self, padded: Tensor, shapes: list[tuple[int, int]]) -> Any: ...

    @abstractmethod
    def _propose(self, images: Any, maps: Maps) -> list[Tensor]:
        """Each image's proposals, in pixels."""

    @abstractmethod
    def _heads(
        self, images: Any, maps: Maps, proposals: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Features, logits with the background last, and `(N, classes or 1, 4)` boxes in pixels."""

    @abstractmethod
    def _proposal_loss(
        self, images: Any, maps: Maps, targets: Sequence[Boxes], size: Size
    ) -> Tensor:
        """The proposal network's training loss."""
