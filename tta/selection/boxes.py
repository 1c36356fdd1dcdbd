"""Fusing a detector's rows with the boxes of a guide that knows the class names."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from tta.models.heads import EXCLUDED
from tta.models.rows import Rows
from tta.tasks.detection.calibration import MIN_IOU

SURE = 0.999


def ranked(guide: Rows) -> Rows:
    """One class for each box, and no duplicates. The best box comes first, whatever its image."""
    scores, labels = guide.logits.max(1)
    groups = guide.image * guide.logits.shape[1] + labels
    logits = torch.full_like(guide.logits, EXCLUDED).scatter_(1, labels[:, None], scores[:, None])
    return replace(guide, logits=logits)[batched_nms(guide.regions, scores, groups, MIN_IOU)]


def rescaled(guide: Sequence[Rows], count: int) -> list[Rows]:
    """The best `count` boxes score over one half.

    An open-vocabulary detector's scores rank its boxes, but are no probabilities.
    """
    rows = ranked(Rows.join(guide))
    ranks = torch.arange(len(rows), device=rows.logits.device)[:, None] + 0.5
    scores = 2 * (max(count, 1) / ranks).log()
    logits = rows.logits.scatter(1, rows.logits.argmax(1, keepdim=True), scores)
    return replace(rows, logits=logits)[rows.image.argsort(stable=True)].split()


def fused_boxes(own: Rows, guide: Rows) -> Rows:
    """One image's rows with their own coordinates, and the mean of both sides' scores."""
    probs = (own.probs() + _support(own, guide)) / 2
    if own.scoring == "sigmoid":
        return replace(own, logits=probs.logit(1 - SURE))
    probs = probs * SURE / probs.sum(1, keepdim=True).clamp(min=SURE)
    outcomes = torch.cat([probs, 1 - probs.sum(1, keepdim=True)], 1)
    return replace(own, logits=outcomes.clamp(min=1e-8).log())


def _support(own: Rows, guide: Rows) -> Tensor:
    """`(rows, classes)`. Each of the guide's boxes backs one row: the likeliest that fits it."""
    assert own.boxes is not None
    probs, boxes = own.probs(), own.boxes.expand(-1, own.probs().shape[1], -1)
    support = torch.zeros_like(probs)
    is_free = torch.ones(len(own), dtype=torch.bool, device=probs.device)
    scores, labels = guide.probs().max(1)
    for index in scores.argsort(descending=True) if len(own) else ():
        label = labels[index]
        overlaps = box_iou(boxes[:, label], guide.regions[index, None])[:, 0]
        fit, row = (probs[:, label] * overlaps * (overlaps >= MIN_IOU) * is_free).max(0)
        if fit > 0:
            support[row, label], is_free[row] = scores[index], False
    return support
