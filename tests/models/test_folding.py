import pytest
import torch
from torch import nn

from tests.helpers import pixel_model, random_images
from tta.methods.common.filters import FILTERS
from tta.models.folding import fold, stem_of


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_folded_gain_and_offset_give_the_filtered_images_outputs(has_bias):
    torch.manual_seed(0)
    model = pixel_model(nn.Sequential(nn.Conv2d(3, 3, 3, bias=has_bias), nn.BatchNorm2d(3)))
    images = [image // 4 for image in random_images(5)]
    expected = model([3 * images[4] + 20]).logits
    assert fold(model, images[:4], lambda image: 3 * image + 20)
    torch.testing.assert_close(model(images[4:]).logits, expected, atol=0.05, rtol=0)


def test_a_network_that_starts_with_another_layer_has_no_stem():
    model = pixel_model(nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 3, 1)))
    assert stem_of(model, random_images(1)[0]) is None


@pytest.mark.parametrize("name", FILTERS)
def test_a_blank_pool_leaves_the_weights_finite(name):
    model, blank = pixel_model(nn.Conv2d(3, 3, 3)), [torch.zeros(3, 32, 32, dtype=torch.uint8)] * 2
    fold(model, blank, FILTERS[name](blank))
    assert all(weight.isfinite().all() for weight in model.parameters())
