import pytest
import torch
from torch import nn

from tests.helpers import pixel_model
from tta.methods.common.bn_adapt import Alignment

# Mean 1 and variance 1, against a stored 0 and 1: a shift of 1.
POOL = [torch.tensor([[0, 2]], dtype=torch.uint8).expand(3, 1, 2)]


@pytest.mark.parametrize(
    ("batches_tracked", "ramp", "mean"),
    [(9, None, 0.8), (9, (0, 0.5), 0.8), (9, (0.5, 2.5), 0.2), (9, (2, 3), 0), (0, (2, 3), 0.1)],
)
def test_strength_follows_the_shift_unless_the_layers_were_frozen(batches_tracked, ramp, mean):
    model = pixel_model(nn.BatchNorm2d(3))
    model.network.body.num_batches_tracked += batches_tracked
    Alignment(strength=0.8, frozen_strength=0.1, ramp=ramp).apply(model, POOL, batch_size=1)
    assert model.network.body.running_mean.tolist() == pytest.approx([mean] * 3, abs=1e-4)
