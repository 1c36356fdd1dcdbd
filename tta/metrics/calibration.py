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
DIAGRAM_BINS = 10


def are_correct(found: Boxes, truth: Boxes) -> Tensor:
    """Whether each detection's best-overlapping object has its class. Duplicates are correct."""
    truth = truth[~truth.crowd]
    if len(truth) == 0:
        return torch.zeros(len(found), dtype=torch.bool)
    overlap, best = box_iou(found.xyxy, truth.xyxy).max(1)
    return (overlap >= MIN_IOU) & (truth.labels[best] == found.labels)


def are_ignored(found: Boxes, truth: Boxes) -> Tensor:
    """Whether each detection is wrong only in lying mostly within a crowd of its class."""
    crowds = truth[truth.crowd]
    corner = torch.maximum(found.xyxy[:, None, :2], crowds.xyxy[:, :2])
    overlap = (torch.minimum(found.xyxy[:, None, 2:], crowds.xyxy[:, 2:]) - corner).clamp(min=0)
    inside = overlap.prod(2) > MIN_IOU * box_area(found.xyxy)[:, None]
    return (inside & (found.labels[:, None] == crowds.labels)).any(1) & ~are_correct(found, truth)


def confidence_bins(scores: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """`(3, DIAGRAM_BINS)`: counts, summed scores and hits. They add up over images."""
    scores = np.nan_to_num(scores)
    bins = np.minimum((scores * DIAGRAM_BINS).astype(int), DIAGRAM_BINS - 1)
    return np.stack([np.bincount(bins, w, DIAGRAM_BINS) for w in (None, scores, correct)]).astype(
        float
    )


def reliability(bins: np.ndarray | int) -> list[list[float]]:
    """The count, mean score and share correct of each bin that is not empty."""
    return (
        [[n, total / n, hits / n] for n, total, hits in np.reshape(bins, (3, -1)).T.tolist() if n]
        if np.any(bins)
        else []
    )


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
