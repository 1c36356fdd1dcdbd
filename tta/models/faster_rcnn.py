"""torchvision's Faster R-CNN (Ren et al., 2015) with a feature pyramid. Rows are proposals."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import MultiScaleRoIAlign, batched_nms

from tta.data.images import size_of
from tta.data.samples import Boxes, Size
from tta.errors import InputError
from tta.models.adapter import Adapter
from tta.models.backbones import Backbone
from tta.models.rows import Rows

STRIDE = 32  # torchvision pads inputs to a multiple of this.
CONFIDENT = 0.5  # Paired detections above this score train the proposal network.


class FasterRCNNAdapter(Adapter):
    task = "detection"
    family = "faster_rcnn"

    def __init__(self, network: FasterRCNN, classes: Sequence[str]) -> None:
        transform = network.transform
        super().__init__(network, classes, transform.image_mean, transform.image_std)

    def encoder(self) -> nn.Module:
        return self.network.backbone

    def class_layer(self) -> nn.Module:
        return self.network.roi_heads.box_predictor.cls_score

    def class_weights(self) -> tuple[Tensor, Tensor]:
        weight, bias = self.class_layer().parameters()
        return weight.detach()[1:], bias.detach()[1:]

    def heavy_modules(self) -> Sequence[nn.Module]:
        return self.network.backbone, self.network.rpn.head.conv, self.network.roi_heads.box_head

    def _maps(self, pixels: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        width, height = size_of(pixels)
        padded = F.pad(pixels, (0, -width % STRIDE, 0, -height % STRIDE))
        return ImageList(padded, [(height, width)] * len(pixels)), self.network.backbone(padded)

    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        images, maps = self._maps(pixels)
        width, height = size_of(pixels)
        levels = []
        for level in maps.values():
            stride = images.tensors.shape[-1] / level.shape[-1]
            levels.append(level[..., : math.ceil(height / stride), : math.ceil(width / stride)])
        return levels

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        images, maps = self._maps(pixels)
        heads, scale = self.network.roi_heads, pixels.new_tensor(size_of(pixels) * 2)
        detection_loss = None
        if like is None:
            with torch.no_grad():
                proposals, _ = self.network.rpn.eval()(images, maps)
        else:
            proposals = [rows.regions * scale for rows in like.split()]
        if confident := self._confident(like, size_of(pixels), CONFIDENT):
            detection_loss = self._proposal_loss(images, maps, _targets(confident, pixels))
        features = heads.box_head(heads.box_roi_pool(maps, proposals, images.image_sizes))
        logits, deltas = heads.box_predictor(features)
        regions = torch.cat(proposals)
        boxes = heads.box_coder.decode_single(deltas, regions).unflatten(1, (-1, 4))
        counts = torch.tensor([len(boxes) for boxes in proposals], device=self.device)
        return Rows(
            logits.roll(-1, 1),  # torchvision puts the background first.
            "background",
            torch.repeat_interleave(counts),
            len(pixels),
            regions / scale,
            boxes[:, 1:] / scale,
            features,
            detection_loss,
        )

    def _proposal_loss(
        self, images: ImageList, maps: dict[str, Tensor], targets: list[dict[str, Tensor]]
    ) -> Tensor:
        """The proposal network's training loss, without the cost of making proposals."""
        rpn, levels = self.network.rpn, list(maps.values())
        objectness, deltas = concat_box_prediction_layers(*rpn.head(levels))
        anchors = rpn.anchor_generator(images, levels)
        labels, matched = rpn.assign_targets_to_anchors(anchors, targets)
        offsets = rpn.box_coder.encode(matched, anchors)
        return torch.stack(rpn.compute_loss(objectness, deltas, labels, offsets)).sum()

    def _loss(self, pixels: Tensor, targets: Sequence[Boxes]) -> Tensor:
        images, maps = self._maps(pixels)
        objects = _targets(targets, pixels)
        # torchvision computes losses only in training mode. The flags switch nothing else.
        rpn, heads = self.network.rpn, self.network.roi_heads
        rpn.training = heads.training = True
        proposals, losses = rpn(images, maps, objects)
        losses |= heads(maps, proposals, images.image_sizes, objects)[1]
        rpn.training = heads.training = self.training
        return torch.stack(list(losses.values())).sum()

    def decode(self, rows: Rows, size: Size) -> Boxes:
        assert rows.boxes is not None
        heads, probs = self.network.roi_heads, rows.probs()
        row, label = (probs > heads.score_thresh).nonzero(as_tuple=True)
        found = Boxes.detected(rows.boxes[row, label].clamp(0, 1), label, probs[row, label])
        found = found.trainable()
        keep = batched_nms(found.xyxy, found.scores, found.labels, heads.nms_thresh)
        return found[keep[: heads.detections_per_img]]


def _targets(labels: Sequence[Boxes], pixels: Tensor) -> list[dict[str, Tensor]]:
    usable = [boxes.trainable() for boxes in labels]
    return [{"boxes": b.pixels(size_of(pixels)), "labels": b.labels + 1} for b in usable]


def faster_rcnn(
    classes: Sequence[str],
    initialise: bool,
    backbone: Backbone,
    stages: Sequence[Annotated[int, Field(ge=1, le=4)]],
    channels: PositiveInt,
    anchor_sizes: Sequence[Sequence[PositiveInt]],
    head_width: PositiveInt,
    proposals: PositiveInt,
    sampled_proposals: PositiveInt,
) -> FasterRCNNAdapter:
    """The pyramid has a level for each ResNet stage named, and one more on top."""
    if len(anchor_sizes) != len(stages) + 1 or len(set(map(len, anchor_sizes))) != 1:
        raise InputError(
            f"{len(stages)} stages give {len(stages) + 1} pyramid levels. Set "
            "architecture.model.anchor_sizes to that many lists of equal length."
        )
    body = backbone.build(initialise, out_indices=tuple(stages))
    levels = {f"layer{stage}": str(level) for level, stage in enumerate(stages)}
    network = FasterRCNN(
        BackboneWithFPN(body, levels, body.feature_info.channels(), channels),
        rpn_anchor_generator=AnchorGenerator(
            tuple(map(tuple, anchor_sizes)), ((0.5, 1.0, 2.0),) * len(anchor_sizes)
        ),
        rpn_pre_nms_top_n_train=4 * proposals,
        rpn_post_nms_top_n_train=4 * proposals,
        rpn_pre_nms_top_n_test=3 * proposals,
        rpn_post_nms_top_n_test=proposals,
        box_roi_pool=MultiScaleRoIAlign(list(levels.values()), output_size=7, sampling_ratio=2),
        box_head=TwoMLPHead(channels * 7 * 7, head_width),
        box_predictor=FastRCNNPredictor(head_width, len(classes) + 1),
        box_batch_size_per_image=sampled_proposals,
    )
    return FasterRCNNAdapter(network, classes)
