"""The benchmark's reference does the same work as tta-lab. Nothing here is timed."""

import pytest
import torch

from tests.helpers import REPOSITORY, random_images, tiny_model


@pytest.mark.parametrize("architecture", ["faster_rcnn", "deformable_detr", "drn"])
def test_the_plain_loop_gives_our_fp32_losses(architecture, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    from bench.references import algorithm_1, our_test

    images, losses = random_images(4), []
    for run in (
        lambda m: algorithm_1(m, images, 2),
        lambda m: our_test(m, architecture, images, 2),
    ):
        model = tiny_model(architecture)
        torch.manual_seed(0)
        losses.append(run(model))
    assert losses[0][:3] == pytest.approx(losses[1][:3], rel=5e-3)
    assert losses[0][3] == pytest.approx(losses[1][3], rel=0.05)  # Adam magnifies rounding.
