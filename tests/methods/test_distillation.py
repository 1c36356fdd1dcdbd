from dataclasses import replace
from math import log

import pytest
import torch

from tta.methods.common.distillation import average, distillation_losses, rebalance, scaled_view
from tta.models.rows import Rows


def queries(probs, boxes):
    count = len(probs)
    regions = torch.tensor([[0, 0, 0.5, 0.25]] * count)
    image, boxes = torch.zeros(count, dtype=torch.int64), torch.tensor(boxes)[:, None]
    return Rows(torch.tensor(probs).log(), "background", image, 1, regions, boxes)


def test_the_student_loss_equals_a_hand_computed_one():
    teacher = queries([[0.8, 0.2], [0.5, 0.5]], [[0, 0, 0.5, 0.25]] * 2)
    student = queries([[0.5, 0.5], [0.5, 0.5]], [[0.1, 0, 0.5, 0.25], [0, 0, 0.5, 0.35]])
    student = replace(student, detection_loss=torch.tensor(3.0))
    losses = distillation_losses(student, teacher, 0.25, box_weight=2, detection_weight=0.5)
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(
        {
            "kl": (0.8 * log(1.6) + 0.2 * log(0.4)) / 2,
            "detection": 1.5,
            "entropy": 0.25 * log(2),
            "boxes": 2 * (0.8 * 0.2 + 0.5 * 0.4) / 1.3,
        },
        rel=1e-5,
    )


def test_views_average_probabilities_and_favour_the_confident_box():
    mean = average([queries([[0.9, 0.1]], [[0.0] * 4]), queries([[0.1, 0.9]], [[1.0] * 4])])
    assert mean.probs().item() == pytest.approx(0.5)
    assert mean.boxes.flatten().tolist() == pytest.approx([0.1] * 4, abs=1e-4)


def test_rebalancing_divides_by_a_power_of_the_pool_mean():
    pool = [queries([probs], [[0.0] * 4]) for probs in ([0.3, 0.7], [0.1, 0.9])]
    lifted = 0.3 / 0.2**0.5
    assert rebalance(pool, 0.5)[0].probs().item() == pytest.approx(
        lifted / (lifted + 0.7 / 0.8**0.5)
    )


@pytest.mark.parametrize(("side", "expected"), [(320, 400), (720, 800), (1024, 1024)])
def test_views_are_enlarged_up_to_a_short_side_of_800(side, expected):
    assert scaled_view(torch.zeros(3, side, 2 * side, dtype=torch.uint8), 1.25).shape[1] == expected
