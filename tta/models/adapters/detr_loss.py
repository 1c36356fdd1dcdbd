"""transformers' DETR losses, without taking crowds and ignored regions for background."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_area, box_convert
from transformers.loss.loss_deformable_detr import DeformableDetrHungarianMatcher
from transformers.loss.loss_for_object_detection import HungarianMatcher

from tta.data.samples import Boxes

CERTAIN = 1e4  # A logit whose loss is exactly zero.
Labels = Sequence[dict[str, Tensor]]


def labels_of(targets: Sequence[Boxes]) -> list[dict[str, Tensor]]:
    """Each image's objects as transformers takes them, and its `crowds`. Boxes are cxcywh."""
    return [
        {
            "class_labels": objects.labels,
            "boxes": box_convert(objects.xyxy, "xyxy", "cxcywh"),
            "crowds": box_convert(boxes.xyxy[boxes.crowd], "xyxy", "cxcywh"),
        }
        for boxes, objects in zip(targets, map(Boxes.trainable, targets), strict=True)
    ]


def sparing_crowds(
    loss_function: Callable[..., Any],
    logits: Tensor,
    labels: Labels,
    device: torch.device,
    boxes: Tensor,
    config: Any,
    layer_logits: Tensor | None = None,
    layer_boxes: Tensor | None = None,
) -> Any:
    """A network's `loss_function`, in which an unmatched query in a crowd has no class loss."""
    if any(len(label.get("crowds", ())) for label in labels):
        logits = _spared(logits, boxes, labels, config)
        if config.auxiliary_loss and layer_logits is not None and layer_boxes is not None:
            layers = zip(layer_logits, layer_boxes, strict=True)
            layer_logits = torch.stack([_spared(*layer, labels, config) for layer in layers])
    return loss_function(logits, labels, device, boxes, config, layer_logits, layer_boxes)


def _spared(logits: Tensor, boxes: Tensor, labels: Labels, config: Any) -> Tensor:
    """Such queries become certain of the background, which costs nothing and has no gradient.

    They only become worse matches by it, so the loss's own matching finds the same pairs.
    """
    is_deformable = config.model_type == "deformable_detr"
    matcher = DeformableDetrHungarianMatcher if is_deformable else HungarianMatcher
    match = matcher(config.class_cost, config.bbox_cost, config.giou_cost)
    pairs = match({"logits": logits, "pred_boxes": boxes}, labels)
    spared = []
    for own, label, (matched, _) in zip(boxes.detach(), labels, pairs, strict=True):
        spared.append(_in_crowds(own, label["crowds"]).index_fill(0, matched.to(own.device), False))
    background = logits.new_full(logits.shape[-1:], -CERTAIN)
    if not is_deformable:
        background[-1] = 0
    return torch.where(torch.stack(spared)[..., None], background, logits)


def _in_crowds(boxes: Tensor, crowds: Tensor) -> Tensor:
    """Whether more than half of each box lies within one of the crowds."""
    boxes, crowds = (box_convert(values, "cxcywh", "xyxy") for values in (boxes, crowds))
    starts = torch.maximum(boxes[:, None, :2], crowds[:, :2])
    ends = torch.minimum(boxes[:, None, 2:], crowds[:, 2:])
    return ((ends - starts).clamp(min=0).prod(2) > 0.5 * box_area(boxes)[:, None]).any(1)
