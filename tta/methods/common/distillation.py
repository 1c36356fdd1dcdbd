"""Making a teacher's pseudo-labels, and the losses that distil them into a student."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from tta.data.images import size_of
from tta.data.transforms import rescale
from tta.models.adapter import Adapter
from tta.models.rows import Rows, weighted_mean

SMALLEST_SIDE = 0.02  # Box errors are relative to the region's size, but to no less than this.
LARGEST_SIDE = 800  # Views are enlarged no further: few models are trained beyond it.
RAREST = 1e-3  # Rebalancing lifts no class more than one of this frequency.


def scaled_view(image: Tensor, scale: float) -> Tensor:
    return rescale(image, min(scale, max(1, LARGEST_SIDE / min(size_of(image)))))


@torch.no_grad()
def pseudo_labels(
    ensemble: Sequence[tuple[Adapter, Sequence[Tensor]]], scales: Sequence[float]
) -> Rows:
    """Average the rows that the members give for their versions of one batch.

    Each member sees one view for each scale, every second one mirrored. The first view of the
    first member decides which rows there are.
    """
    views: list[Rows] = []
    for (model, images), (number, scale) in product(ensemble, enumerate(scales)):
        scaled = [scaled_view(image, scale) for image in images]
        if number % 2:
            views.append(model([image.flip(-1) for image in scaled], views[0].mirror()).mirror())
        else:
            views.append(model(scaled, views[0] if views else None))
    return replace(average(views), features=None)


def average(views: Sequence[Rows]) -> Rows:
    """Average the probabilities of paired rows, and their boxes by each view's confidence."""
    log_sum = torch.stack([view.log_outcomes() for view in views]).logsumexp(0)
    mean = views[0].with_outcomes(log_sum - math.log(len(views)))
    if mean.boxes is None:
        return mean
    boxes = torch.stack([view.boxes for view in views if view.boxes is not None])
    weights = torch.stack([view.foreground() for view in views])[..., None, None] + 1e-6
    return replace(mean, boxes=(boxes * weights).sum(0) / weights.sum(0))


def rebalance(labels: Sequence[Rows], power: float) -> list[Rows]:
    """Divide each outcome's probability by its mean over the pool, raised to `power`.

    Under a shift a model over-predicts its most frequent class, such as road or no object.
    """
    totals = torch.stack([rows.log_outcomes().exp().sum(0) for rows in labels]).sum(0)
    log_prior = (totals / max(sum(map(len, labels)), 1)).clamp(min=RAREST).log()
    return [rows.with_outcomes(rows.log_outcomes() - power * log_prior) for rows in labels]


def box_distance(student: Rows, teacher: Rows) -> Tensor:
    """The L2 distance of paired boxes, weighted by the teacher's class scores."""
    assert student.boxes is not None and teacher.boxes is not None
    sides = (teacher.regions[:, 2:] - teacher.regions[:, :2]).clamp(min=SMALLEST_SIDE)
    errors = (student.boxes - teacher.boxes) / sides.repeat(1, 2)[:, None]
    return weighted_mean(errors.norm(dim=-1), teacher.probs())


def distillation_losses(
    student: Rows, teacher: Rows, entropy_weight: float, box_weight: float, detection_weight: float
) -> dict[str, Tensor]:
    """The weighted terms of the TeST paper's equation 3, and the detector's own loss."""
    losses = {
        "kl": weighted_mean(student.kl(teacher)),
        "entropy": entropy_weight * weighted_mean(student.entropy()),
    }
    if student.boxes is not None and box_weight:
        losses["boxes"] = box_weight * box_distance(student, teacher)
    if student.detection_loss is not None and detection_weight:
        losses["detection"] = detection_weight * student.detection_loss
    return losses
