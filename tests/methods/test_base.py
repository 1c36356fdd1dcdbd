import pytest
import torch
from torch import nn

from tests.helpers import build_method, random_images, tiny_model
from tta.methods.common import schedules
from tta.methods.common.optim import Trainer
from tta.methods.common.training import RandomBatches, TrainingLoop


@pytest.mark.parametrize(
    "poison", [lambda w: w * torch.nan, lambda w: (w - w.detach()).sqrt()], ids=["loss", "gradient"]
)
def test_a_bad_step_reaches_neither_weights_nor_optimiser(poison):
    """With a constant gradient, each healthy Adam step moves a weight by exactly the rate."""
    layer, steps = nn.Linear(1, 1, False), []
    nn.init.zeros_(layer.weight)

    def losses(batch):
        steps.append(batch)
        return {"loss": (poison(layer.weight) if len(steps) == 3 else layer.weight).sum()}

    trainer = Trainer("x", layer, layer.parameters())
    list(TrainingLoop(trainer, RandomBatches(5, 1), 1, schedules.constant(0.1)).run(losses))
    assert layer.weight.item() == pytest.approx(-0.4)
    assert "Skipped 1 of 5 x steps, first step 3" in trainer.warnings()[0]


def test_a_pool_s_zero_weight_decay_and_empty_factors_replace_the_stream_s():
    stream = "method.weight_decay=0.1", "+method.lr_factors={bottleneck:3}"
    pool = "method.pool_weight_decay=0", "method.pool_lr_factors={}"
    method = build_method("shot", tiny_model("resnet"), *stream, *pool)
    list(method.fit(random_images(2)))
    (group,) = method.trainer.optimizer.param_groups
    assert (group["weight_decay"], group["factor"]) == (0, 1)
