"""torchvision's Faster R-CNN with a feature pyramid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import MultiScaleRoIAlign

from tta.data.images import size_of
from tta.data.samples import Boxes, Size
from tta.models.adapters.detection import Maps
from tta.models.adapters.proposals import ProposalDetector, ignoring_crowds, outside_crowds
from tta.models.adapters.torchvision_detector import TorchvisionDetector
from tta.models.heads import Head
from tta.models.nets.backbones import Backbone
from tta.utils.errors import InputError


class FasterRCNNAdapter(TorchvisionDetector, ProposalDetector):
    first_label = 1

    def __init__(self, network: FasterRCNN, classes: Sequence[str]) -> None:
        super().__init__(network, classes)
        heads = network.roi_heads
        self.min_score, self.max_overlap = heads.score_thresh, heads.nms_thresh
        self.max_detections = heads.detections_per_img

    def head(self) -> Head:
        return replace(super().head(), first=1)  # torchvision puts the background first.

    def heavy_modules(self) -> Sequence[nn.Module]:
        return self.network.backbone, self.network.rpn.head.conv, self.network.roi_heads.box_head

    def _propose(self, images: ImageList, maps: Maps) -> list[Tensor]:
        return self.network.rpn.eval()(images, maps)[0]

    def _heads(
        self, images: ImageList, maps: Maps, proposals: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        heads = self.network.roi_heads
        features = heads.box_head(heads.box_roi_pool(maps, proposals, images.image_sizes))
        logits, deltas = heads.box_predictor(features)
        boxes = heads.box_coder.decode_single(deltas, torch.cat(proposals)).unflatten(1, (-1, 4))
        return features, logits.roll(-1, 1), boxes[:, 1:]  # torchvision puts the background first.

    def _proposal_loss(
        self, images: ImageList, maps: Maps, targets: Sequence[Boxes], size: Size
    ) -> Tensor:
        """Without the cost of making proposals."""
        rpn, levels = self.network.rpn, list(maps.values())
        objectness, deltas = concat_box_prediction_layers(*rpn.head(levels))
        anchors = rpn.anchor_generator(images, levels)
        labels, matched = rpn.assign_targets_to_anchors(anchors, self._targets(targets, size))
        offsets = rpn.box_coder.encode(matched, anchors)
        return torch.stack(rpn.compute_loss(objectness, deltas, labels, offsets)).sum()

    def _loss(self, pixels: Tensor, targets: Sequence[Boxes]) -> Tensor:
        images, maps = self._maps(pixels)
        size = size_of(pixels)
        objects = self._targets(targets, size)
        # torchvision computes losses only in training mode. The flags switch nothing else.
        rpn, heads = self.network.rpn, self.network.roi_heads
        rpn.training = heads.training = True
        with ignoring_crowds(rpn, "assign_targets_to_anchors", targets, size):
            proposals, losses = rpn(images, maps, objects)
        pairs = zip(proposals, targets, strict=True)
        proposals = [own[outside_crowds(own, boxes, size)] for own, boxes in pairs]
        if any(map(len, proposals)) or any(len(own["boxes"]) for own in objects):
            losses |= heads(maps, proposals, images.image_sizes, objects)[1]
        rpn.training = heads.training = self.training
        return torch.stack(list(losses.values())).sum()


def wrap(network: FasterRCNN) -> FasterRCNNAdapter:
    count = network.roi_heads.box_predictor.cls_score.out_features
    return FasterRCNNAdapter(network, list(map(str, range(1, count))))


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
