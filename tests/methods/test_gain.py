"""`test` and `guided`, as they are shipped, raise a classifier's accuracy under a colour cast."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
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


def on_two_of_many_classes(method, cast):
    """A model with 97 more classes that it never predicts, and a pool without red images."""
    model = deepcopy(source_model(nn.BatchNorm2d))
    known, model[-1] = model[-1], nn.Linear(64, 100)
    model[-1].weight.data = F.pad(known.weight.data, (0, 0, 0, 97))
    model[-1].bias.data = F.pad(known.bias.data, (0, 97), value=-3)
    pool, scored = (tinted(288, torch.Generator().manual_seed(seed), cast) for seed in (1, 2))
    options = dict(text.removeprefix("method.").split("=") for text in guide_options(method))
    adapted = tta.adapt(model, pool[0][pool[1] > 0], method, options=options, preprocess=to_tensor)
    scored = [values[scored[1] > 0] for values in scored]
    return accuracy(adapted, *scored) - accuracy(model, *scored), tta.report_of(adapted)


@pytest.mark.parametrize("method", ["test", "guided"])
def test_a_pool_that_lacks_classes_gets_only_what_the_judge_allows(method):
    gain, report = on_two_of_many_classes(method, cast=0)
    assert (gain, report.chosen) == (0, "source")
    gain, report = on_two_of_many_classes(method, cast=1.5 * CAST)
    assert gain > 10 and "statistics" in report.chosen and "Nothing was trained" in str(report)
