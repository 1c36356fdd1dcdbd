import pytest
import torch
from torch import nn

from tests.helpers import random_images, tiny_model
from tta.methods.base import Method, Schedule
from tta.methods.descent import Descent


@pytest.mark.parametrize(
    "poison", [lambda w: w * torch.nan, lambda w: (w - w.detach()).sqrt()], ids=["loss", "gradient"]
)
def test_a_bad_step_reaches_neither_weights_nor_optimiser(poison):
    """With a constant gradient, each healthy Adam step moves a weight by exactly the rate."""
    method, layer, steps = Method(tiny_model("drn"), batch_size=1), nn.Linear(1, 1, False), []
    nn.init.zeros_(layer.weight)

    def losses(batch):
        steps.append(batch)
        return {"loss": (poison(layer.weight) if len(steps) == 3 else layer.weight).sum()}

    list(
        method.descend(
            Descent("x", layer, layer.parameters()), losses, random_images(5), Schedule(1, 0.1)
        )
    )
    assert layer.weight.item() == pytest.approx(-0.4)
    assert "Skipped 1 of 5 x steps, first step 3" in method.warnings[0]
