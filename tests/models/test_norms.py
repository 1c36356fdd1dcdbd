import pytest
import torch
from timm.layers import FrozenBatchNormAct2d
from torch import nn
from torchvision.ops import FrozenBatchNorm2d
from transformers.models.deformable_detr import modeling_deformable_detr
from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

from tests.helpers import changed, pixel_model, random_images, tiny_model, weights
from tta.models import norms


@pytest.mark.parametrize(
    "kind",
    [
        lambda channels: FrozenBatchNorm2d(channels, eps=0.1),
        DetrFrozenBatchNorm2d,
        modeling_deformable_detr.DeformableDetrFrozenBatchNorm2d,
        nn.SyncBatchNorm,
    ],
)
def test_frozen_and_synchronised_layers_convert_with_equal_outputs(kind):
    network, inputs = nn.Sequential(kind(4)).eval(), torch.randn(2, 4, 5, 5)
    for name, tensor in network.state_dict().items():
        if name != "0.num_batches_tracked":
            tensor.uniform_(0.5, 2)
    expected = network(inputs)
    norms.convert_norms(network)
    assert type(network[0]) is nn.BatchNorm2d
    assert len(norms.norm_parameters(network)) == 2
    torch.testing.assert_close(network(inputs), expected)
    with norms.batch_statistics(network):  # No process group is needed.
        assert not torch.allclose(network(inputs), expected)


def test_a_frozen_layer_with_an_activation_is_left_alone():
    network = norms.convert_norms(nn.Sequential(FrozenBatchNormAct2d(4)))
    assert network(-torch.ones(1, 4, 2, 2)).max() == 0


def test_a_single_value_per_channel_uses_stored_statistics():
    layer = nn.BatchNorm1d(2).eval()
    with norms.batch_statistics(layer):
        torch.testing.assert_close(
            layer(torch.tensor([[3.0, 4.0]])), torch.tensor([[3.0, 4.0]]), atol=1e-4, rtol=0
        )
        assert layer(torch.tensor([[3.0, 4.0], [5.0, 8.0]])).sum().abs() < 1e-4
    assert not layer.training
    assert layer.running_mean.tolist() == [0, 0]


def test_train_switches_dropout_but_not_norm_layers():
    model = tiny_model("detr").train()
    assert model.network.model.encoder.training
    assert not any(layer.training for layer in norms.batch_norms(model).values())


def test_statistics_cover_all_batches_and_blend_linearly():
    batches = [[torch.full((3, 2, 2), value, dtype=torch.uint8)] for value in (2, 2, 2, 6)]
    model = pixel_model(nn.BatchNorm2d(3))
    measured = norms.measure_statistics(model, batches)["body"]
    assert (measured.mean.tolist(), measured.var.tolist()) == ([3] * 3, [3] * 3)
    assert norms.measure_shift(model, batches) == pytest.approx((12 / 1 + 10 / 3 - 2) / 2, rel=1e-3)
    norms.blend_statistics(model, batches, strength=0.25)
    assert model.network.body.running_mean.tolist() == [0.75] * 3
    assert model.network.body.running_var.tolist() == [1.5] * 3


def test_depth_limits_the_blend_to_the_first_layers():
    model = tiny_model("drn")
    before, layers = weights(model), list(norms.batch_norms(model))
    norms.blend_statistics(model, [random_images(2)], strength=1, depth=0.5)
    moved = {name.rpartition(".")[0] for name in changed(before, weights(model))}
    assert moved == set(layers[: round(len(layers) / 2)])


@torch.no_grad()
def test_restating_statistics_keeps_outputs_and_removes_the_apparent_shift():
    model, images = pixel_model(nn.BatchNorm2d(3)), random_images(2)
    expected = model(images).logits
    assert not norms.has_tracked_statistics(model)
    assert norms.measure_shift(model, [images]) > 1
    norms.restate_statistics(model.network, norms.measure_statistics(model, [images]))
    torch.testing.assert_close(model(images).logits, expected, atol=1e-3, rtol=1e-4)
    assert norms.has_tracked_statistics(model)
    assert norms.measure_shift(model, [images]) == pytest.approx(0, abs=1e-5)
