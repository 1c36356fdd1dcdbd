"""torchvision's RetinaNet (Lin et al., 2017). Rows are each image's highest-scoring anchors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import box_iou
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from tta.data.images import size_of
from tta.data.samples import Boxes, Size
from tta.models.adapters.detection import confident_detections
from tta.models.adapters.generic import numbered
from tta.models.adapters.torchvision_detector import TorchvisionDetector
from tta.models.heads import Head
from tta.models.nets.backbones import Backbone
from tta.models.rows import Rows
from tta.models.runtime.batching import normalised
from tta.utils.errors import InputError
from tta.utils.options import Fraction

ROWS = 300  # For each image, when adapting. A frozen model is scored on as many as torchvision's.
CONFIDENT = 0.5
BACKGROUND, IGNORED = -1, -2  # As torchvision's matcher marks anchors.


@dataclass(frozen=True, kw_only=True)
class AnchorHead(Head):
    shapes: int  # Of the anchors at one location. Each has its own outputs.

    def weights(self) -> tuple[Tensor, Tensor]:
        """The mean over the shapes, so it only approximates a row's logits."""
        weight, bias = Head(self.layer, self.shapes * self.classes, self.device).weights()
        return weight.unflatten(0, (self.shapes, -1)).mean(0), bias.view(self.shapes, -1).mean(0)

    @torch.no_grad()
    def add_bias(self, values: Tensor) -> None:
        self.layer.bias += values.repeat(self.shapes)


@dataclass(frozen=True)
class Outputs:
    """For every anchor of a batch."""

    anchors: Tensor  # (anchors, 4), in pixels.
    logits: Tensor  # (images, anchors, classes)
    offsets: Tensor  # (images, anchors, 4)
    features: Tensor  # (images, locations, channels). A location's anchors are neighbours.


class RetinaNetAdapter(TorchvisionDetector):
    family = "retinanet"

    def __init__(self, network: RetinaNet, classes: Sequence[str]) -> None:
        super().__init__(network, classes)
        self.shapes = network.head.classification_head.num_anchors
        self.min_score, self.max_overlap = network.score_thresh, network.nms_thresh
        self.max_detections = network.detections_per_img

    def class_layer(self) -> nn.Module:
        return self.network.head.classification_head.cls_logits

    def head(self) -> Head:
        return AnchorHead(self.class_layer(), len(self.classes), self.device, shapes=self.shapes)

    def heavy_modules(self) -> Sequence[nn.Module]:
        heads = self.network.head
        return self.network.backbone, heads.classification_head.conv, heads.regression_head.conv

    def _outputs(self, pixels: Tensor) -> Outputs:
        images, maps = self._maps(pixels)
        levels, inputs = list(maps.values()), []
        with self.class_layer().register_forward_pre_hook(lambda _, given: inputs.extend(given)):
            heads = self.network.head(levels)
        features = torch.cat([level.flatten(2) for level in inputs], 2).transpose(1, 2)
        anchors = self.network.anchor_generator(images, levels)[0]
        return Outputs(anchors, heads["cls_logits"], heads["bbox_regression"], features)

    def _rows(self, outputs: Outputs, chosen: Sequence[Tensor], size: Size) -> Rows:
        """`chosen` has each image's anchors."""
        counts, scale = [len(own) for own in chosen], outputs.anchors.new_tensor(size * 2)
        image = torch.repeat_interleave(torch.tensor(counts)).to(self.device, non_blocking=True)
        anchor = torch.cat(list(chosen))
        regions = outputs.anchors[anchor]
        boxes = self.network.box_coder.decode_single(outputs.offsets[image, anchor], regions)
        return Rows(
            outputs.logits[image, anchor],
            "sigmoid",
            image,
            len(chosen),
            regions / scale,
            boxes=(boxes / scale)[:, None],
            features=outputs.features[image, anchor // self.shapes],
            counts=counts,
        )

    def _best_rows(self, outputs: Outputs, count: int, size: Size) -> Rows:
        scores = outputs.logits.detach().amax(2)
        best = scores.topk(min(count, scores.shape[1])).indices.sort().values
        return self._rows(outputs, best.unbind(), size)

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        outputs, size = self._outputs(pixels), size_of(pixels)
        if like is None:
            return self._best_rows(outputs, ROWS, size)
        # Another view has other anchors, so each row takes the one that overlaps it most.
        anchors = outputs.anchors / outputs.anchors.new_tensor(size * 2)
        nearest = [box_iou(rows.regions, anchors).argmax(1) for rows in like.split()]
        detection_loss = None
        if confident := confident_detections(self, like, size, CONFIDENT):
            detection_loss = self._loss_of(outputs, confident, size)
        paired = self._rows(outputs, nearest, size)
        return replace(paired, regions=like.regions, detection_loss=detection_loss)

    def predict(self, images: Sequence[Tensor]) -> Iterator[Rows]:
        for _, pixels in normalised(self, images):
            count = self.network.topk_candidates * len(self.network.anchor_generator.sizes)
            yield from self._best_rows(self._outputs(pixels), count, size_of(pixels)).split()

    def _loss(self, pixels: Tensor, targets: Sequence[Boxes]) -> Tensor:
        return self._loss_of(self._outputs(pixels), targets, size_of(pixels))

    def _loss_of(self, outputs: Outputs, targets: Sequence[Boxes], size: Size) -> Tensor:
        objects, matches = self._targets(targets, size), []
        fractions = outputs.anchors / outputs.anchors.new_tensor(size * 2)
        for labelled, boxes in zip(objects, targets, strict=True):
            matched = torch.full((len(fractions),), BACKGROUND, device=self.device)
            if len(labelled["boxes"]):
                overlaps = box_iou(labelled["boxes"], outputs.anchors)
                matched = self.network.proposal_matcher(overlaps)
            in_crowd = (matched == BACKGROUND) & boxes.in_crowd(fractions)
            matches.append(matched.masked_fill(in_crowd, IGNORED))
        heads = {"cls_logits": outputs.logits, "bbox_regression": outputs.offsets}
        anchors = [outputs.anchors] * len(objects)
        losses = self.network.head.compute_loss(objects, heads, anchors, matches)
        return losses["classification"] + losses["bbox_regression"]


def wrap(network: RetinaNet) -> RetinaNetAdapter:
    count = network.head.classification_head.num_classes
    return RetinaNetAdapter(network, numbered(count))


def retinanet(
    classes: Sequence[str],
    initialise: bool,
    backbone: Backbone,
    stages: Sequence[Annotated[int, Field(ge=1, le=4)]],
    channels: PositiveInt,
    anchor_sizes: Sequence[Sequence[PositiveInt]],
    min_score: Fraction,
) -> RetinaNetAdapter:
    """The pyramid has a level for each ResNet stage named, and two more on top."""
    if len(anchor_sizes) != len(stages) + 2 or len(set(map(len, anchor_sizes))) != 1:
        raise InputError(
            f"{len(stages)} stages give {len(stages) + 2} pyramid levels. Set "
            "architecture.model.anchor_sizes to that many lists of equal length."
        )
    body = backbone.build(initialise, out_indices=tuple(stages))
    levels = {f"layer{stage}": str(level) for level, stage in enumerate(stages)}
    top = LastLevelP6P7(channels, channels)
    pyramid = BackboneWithFPN(body, levels, body.feature_info.channels(), channels, top)
    ratios = ((0.5, 1.0, 2.0),) * len(anchor_sizes)
    anchors = AnchorGenerator(tuple(map(tuple, anchor_sizes)), ratios)
    network = RetinaNet(pyramid, len(classes), anchor_generator=anchors, score_thresh=min_score)
    return RetinaNetAdapter(network, classes)
