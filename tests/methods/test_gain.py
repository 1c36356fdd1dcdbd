"""`test` and `guided`, as they are shipped, raise a classifier's accuracy under a colour cast."""

import pytest
import torch
from torch import nn
from torchvision.transforms.functional import to_tensor

import tta
from tests.helpers import guide_options
from tests.tinted import CAST, accuracy, source_model, tinted

POOL = 192


def scores(method, norm, seed):
    """Before and after, on other images than the pool's. A tiny random encoder is the guide."""
    generator = torch.Generator().manual_seed(seed + 1)
    pool, _ = tinted(POOL, generator, CAST)
    scored = tinted(600, generator, CAST)
    options = dict(text.removeprefix("method.").split("=") for text in guide_options(method))
    model = source_model(norm)
    adapted = tta.adapt(
        model, pool, method, options=options, budget=POOL, preprocess=to_tensor, seed=seed
    )
    return accuracy(model, *scored), accuracy(adapted, *scored)


@pytest.mark.parametrize("method", ["test", "guided"])
def test_a_model_with_batch_norm_recovers(method):
    before, after = scores(method, nn.BatchNorm2d, seed=0)
    assert after >= max(before + 10, 95)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("method", "points"), [("test", 4), ("guided", 10)])
def test_self_training_gains_where_there_are_no_statistics_to_align(method, points, seed):
    before, after = scores(method, nn.Identity, seed)
    assert after >= before + points
