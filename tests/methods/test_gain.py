"""`test` and `guided`, as they are shipped, raise a classifier's accuracy under a colour cast."""

from functools import cache

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.transforms.functional import to_tensor

import tta
from tests.helpers import guide_options

CAST = 0.18
POOL = 192


def tinted(count, generator, cast=0.0):
    """Blotches whose class is the channel that is brighter. A red cast hides that."""
    labels = torch.arange(count) % 3
    images = 0.15 + F.interpolate(0.3 * torch.rand(count, 3, 8, 8, generator=generator), 32)
    images[torch.arange(count), labels] += 0.15 + 0.15 * torch.rand(
        count, 1, 1, generator=generator
    )
    images[:, 0] += cast
    return (255 * images.clamp(0, 1)).byte(), labels


@cache
def source_model(norm):
    torch.manual_seed(0)
    model = nn.Sequential()
    for inputs, outputs in ((3, 32), (32, 64), (64, 64)):
        model.extend([nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), norm(outputs), nn.ReLU()])
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3)])
    optimizer, generator = torch.optim.Adam(model.parameters(), 0.003), torch.Generator()
    generator.manual_seed(0)
    for _ in range(100):
        images, labels = tinted(32, generator)
        optimizer.zero_grad()
        F.cross_entropy(model(images / 255), labels).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def accuracy(model, images, labels):
    return 100 * (model(images / 255).argmax(1) == labels).float().mean().item()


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
