import pytest
import torch

from tta.models.adapters.drn import drn
from tta.models.nets.backbones import Backbone


def network(classes, **kind):
    return drn([str(n) for n in range(classes)], False, (0, 0, 0), (1, 1, 1), **kind).network


@pytest.mark.parametrize(
    ("variant", "millions"),
    [("c_26", 21.1), ("d_22", 16.4), ("d_38", 26.5), ("d_54", 35.8), ("d_105", 54.8)],
)
def test_parameter_counts_are_the_published_ones(variant, millions):
    with torch.device("meta"):
        built = network(1000, variant=variant)
    count = sum(p.numel() for name, p in built.named_parameters() if name != "up.weight")
    assert count / 1e6 == pytest.approx(millions, abs=0.05)


@pytest.mark.parametrize(
    ("variant", "shapes"),
    [
        ("d_22", {"base.0.0": (16, 3, 7, 7), "base.2.0": (32, 16, 3, 3), "base.8.1": (512,)}),
        ("d_54", {"base.3.0.conv3": (256, 64, 1, 1), "base.7.0": (512, 2048, 3, 3)}),
        (
            "c_26",
            {"base.1": (16,), "base.4.0.downsample.0": (32, 16, 1, 1), "base.10.0.bn2": (512,)},
        ),
    ],
)
def test_weights_have_the_released_names(variant, shapes):
    state = network(19, variant=variant).state_dict()
    expected = shapes | {"seg": (19, 512, 1, 1), "up": (19, 1, 16, 16)}
    assert {name: state[f"{name}.weight"].shape for name in expected} == expected


@pytest.mark.parametrize(
    "kind",
    [{"variant": "c_26"}, {"variant": "d_54"}]
    + [{"backbone": Backbone(name)} for name in ("resnet18", "resnet50")],
)
@torch.no_grad()
def test_output_stride_is_eight(kind):
    built, pixels = network(3, **kind), torch.randn(1, 3, 32, 48)
    assert built.base(pixels).shape[2:] == (4, 6)
    assert built(pixels).shape == (1, 3, 32, 48)
