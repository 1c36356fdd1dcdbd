"""Making a teacher's pseudo-labels, and the losses that distil them into a student."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from tta.data.augment import rescale
from tta.models.adapter import Adapter
from tta.models.rows import Rows, weighted_mean

SMALLEST_SIDE = 0.02  # Box errors are relative to the region's size, but to no less than this.
RAREST = 1e-3  # Rebalancing lifts no class more than one of this frequency.


@torch.no_grad()
def pseudo_labels(
    teacher: Adapter, images: Sequence[Tensor], scales: Sequence[float], flip: bool
) -> Rows:
    """The teacher's rows, averaged over one view for each scale; with `flip`, every other one
    is mirrored. The first view decides which rows there are."""
    first = teacher([rescale(image, scales[0]) for image in images])
    views = [first]
    for number, scale in enumerate(scales[1:], start=1):
        scaled = [rescale(image, scale) for image in images]
        if flip and number % 2:
            views.append(teacher([image.flip(-1) for image in scaled], first.mirror()).mirror())
        else:
            views.append(teacher(scaled, first))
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

    Under a shift a model retreats to its commonest answer, such as road or no object.
    """
    totals = torch.stack([rows.log_outcomes().exp().sum(0) for rows in labels]).sum(0)
    log_prior = (totals / max(sum(map(len, labels)), 1)).clamp(min=RAREST).log()
    return [rows.with_outcomes(rows.log_outcomes() - power * log_prior) for rows in labels]


def box_distance(student: Rows, teacher: Rows) -> Tensor:
    """The squared L2 distance of paired boxes, weighted by the teacher's class scores."""
    assert student.boxes is not None and teacher.boxes is not None
    sides = (teacher.regions[:, 2:] - teacher.regions[:, :2]).clamp(min=SMALLEST_SIDE)
    errors = (student.boxes - teacher.boxes) / sides.repeat(1, 2)[:, None]
    return weighted_mean(errors.square().sum(-1), teacher.probs())


def distillation_losses(
    student: Rows, teacher: Rows, entropy_weight: float, box_weight: float
) -> dict[str, Tensor]:
    """The weighted terms of the TeST paper's equation 3."""
    losses = {
        "kl": weighted_mean(student.kl(teacher)),
        "entropy": entropy_weight * weighted_mean(student.entropy()),
    }
    if student.boxes is not None and box_weight:
        losses["boxes"] = box_weight * box_distance(student, teacher)
    return losses
