"""Detection expected calibration error, D-ECE (Küppers et al., 2020), over scores alone."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou

from tta.data.samples import Boxes

MIN_SCORE = 0.3
MIN_IOU = 0.5
BINS = 20
MIN_SAMPLES = 8


def are_correct(detections: Boxes, targets: Boxes) -> Tensor:
    """Whether each detection's best-overlapping object has its class. Duplicates are correct."""
    targets = targets[~targets.crowd]
    if len(targets) == 0:
        return torch.zeros(len(detections), dtype=torch.bool)
    overlap, best = box_iou(detections.xyxy, targets.xyxy).max(1)
    return (overlap >= MIN_IOU) & (targets.labels[best] == detections.labels)


def are_in_crowds(detections: Boxes, targets: Boxes) -> Tensor:
    """Whether each detection lies mostly within a crowd of its class."""
    crowds = targets[targets.crowd]
    corner = torch.maximum(detections.xyxy[:, None, :2], crowds.xyxy[:, :2])
    overlap = (torch.minimum(detections.xyxy[:, None, 2:], crowds.xyxy[:, 2:]) - corner).clamp(
        min=0
    )
    inside = overlap.prod(2) > MIN_IOU * box_area(detections.xyxy)[:, None]
    return (inside & (detections.labels[:, None] == crowds.labels)).any(1)


def are_ignored(detections: Boxes, targets: Boxes) -> Tensor:
    return are_in_crowds(detections, targets) & ~are_correct(detections, targets)


def detection_ece(scores: np.ndarray, labels: np.ndarray, correct: np.ndarray) -> float | None:
    """Each class's error, weighted by its number of detections; None without confident ones.

    Bins with few samples add no error, but their samples still count.
    """
    keep = scores >= MIN_SCORE
    if not keep.any():
        return None
    cells = labels[keep] * BINS + np.minimum((scores[keep] * BINS).astype(int), BINS - 1)
    gaps = np.abs(np.bincount(cells, correct[keep] - scores[keep]))
    return float(100 * gaps[np.bincount(cells) >= MIN_SAMPLES].sum() / keep.sum())
