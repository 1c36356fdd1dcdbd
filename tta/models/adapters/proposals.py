"""What every library's Faster R-CNN (Ren et al., 2015) has in common. Rows are proposals."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_iou

from tta.data.images import size_of
from tta.data.samples import Boxes, Size
from tta.models.adapters.detection import Maps, PyramidDetector, confident_detections
from tta.models.capabilities import HasInstanceHeads
from tta.models.rows import Rows

CONFIDENT = 0.5  # Paired detections above this score train the proposal network.
MATCHED_IOU = 0.5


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


class ProposalDetector(PyramidDetector, HasInstanceHeads):
    family = "faster_rcnn"

    def instance_heads(self) -> Sequence[Any]:
        return [self.network.roi_heads.box_predictor]

    def class_layer(self) -> Any:
        return self.network.roi_heads.box_predictor.cls_score

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        images, maps = self._maps(pixels)
        scale = torch.tensor(size_of(pixels) * 2).to(pixels, non_blocking=True)
        detection_loss = None
        if like is None:
            with torch.no_grad():
                proposals = self._propose(images, maps)
        else:
            proposals = [rows.regions * scale for rows in like.split()]
        if confident := confident_detections(self, like, size_of(pixels), CONFIDENT):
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
