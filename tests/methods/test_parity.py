"""Five steps agree with other implementations, whose results `fixtures/parity.safetensors` holds.

pSTarC's are from manogna-s/pSTarC at 08ec38d, and the others' from
mariodoebler/test-time-adaptation at 8b2ed63. Both were given this network, these batches and views,
these rates, and seed 0.
"""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from tests.helpers import compose
from tta.config.instantiate import instantiate
from tta.data.images import CentreCrop
from tta.models.adapters.classifier import Classifier

FIXTURE = Path(__file__).parent / "fixtures/parity.safetensors"
OPTIONS = {
    "pstarc": {"form": "released", "lr": 0.01, "dispersion_weight": 0.3},
    "tent": {"optimizer": "nesterov", "lr": 0.05},
    "eta": {"lr": 0.05, "redundancy": 0.6},
    "sar": {"lr": 0.05},
    "roid": {"lr": 0.01},
    "deyo": {"lr": 0.05},
    "lame": {},
}
VIEWS = SimpleNamespace(
    weak=lambda images: [image.roll(3, -1) for image in images],
    strong=lambda images: [image.flip(-1) // 2 + 40 for image in images],
)


def network():
    def unit(inputs):
        return nn.Conv2d(inputs, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()

    body = *unit(3), *unit(8), nn.Flatten(), nn.Linear(8 * 4 * 4, 6), nn.Linear(6, 256)
    return nn.Sequential(*body, nn.BatchNorm1d(256), nn.Linear(256, 4))


def five_steps(name, model, batches, options):
    """Every step's probabilities and loss terms, and the last weights."""
    config = compose("dataset=officehome", f"method={name}")["method"] | options
    method = instantiate(config, model=model, batch_size=len(batches[0]))
    method.views, method.view = VIEWS, VIEWS.strong
    torch.manual_seed(0)
    method.start()
    values = {}
    for number, batch in enumerate(batches):
        values[f"probs{number}"] = method.step(list(batch)).probs()
        values |= {f"{k}{number}": torch.tensor(v) for k, v in method.pop_metrics().items()}
    return values | model.network.state_dict()


def part(prefix):
    tensors = load_file(FIXTURE).items()
    return {key.removeprefix(prefix): value for key, value in tensors if key.startswith(prefix)}


@pytest.mark.parametrize("name", OPTIONS)
def test_five_steps_agree(name):
    start, expected = part("start:"), part(f"{name}:")
    model = Classifier(network(), "resnet", "10", "abcd", CentreCrop(8))
    model.network.load_state_dict(start)
    values = five_steps(name, model, part("data:")["batches"], OPTIONS[name])
    moved = max((expected[key] - start[key]).abs().max() for key in expected if "weight" in key)
    assert moved > 2e-3 or name == "lame"
    torch.testing.assert_close({key: values[key] for key in expected}, expected, atol=1e-4, rtol=0)
