"""The CUDA path. `tests/backends/test_gpu.py` has the optional libraries' adapters."""

from copy import deepcopy

import pytest
import torch

import tta
from tests.helpers import METHODS, TINY, build_method, changed, random_images, tiny_model, weights
from tests.methods.test_contract import EAGER, fit, pairings
from tests.networks import MODELS
from tests.test_interface import SHORT
from tta.methods.common.optim import Trainer
from tta.models.runtime.batching import to_device
from tta.models.runtime.placement import place

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
CUDA = torch.device("cuda")


def check_adapter(model):
    images = random_images(2)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        own = torch.stack(place(deepcopy(model), CUDA, torch.float32).encode(images)).cpu()
        torch.testing.assert_close(own, torch.stack(model.encode(images)), atol=1e-2, rtol=1e-2)
    before = weights(place(model, CUDA, torch.bfloat16))
    method = build_method(
        "test", model, "method.alignment.ramp=null", "method.relighting.ramp=null"
    )
    fit(method, to_device(images, model.device))
    assert changed(before, weights(model)) and not method.warnings


@pytest.mark.parametrize("architecture", TINY)
def test_an_adapter_agrees_with_the_cpu_and_trains_in_bf16(architecture):
    check_adapter(tiny_model(architecture))


@pytest.mark.parametrize(("name", "architecture"), pairings(METHODS))
def test_a_method_runs_on_images_on_the_device(name, architecture):
    model = place(tiny_model(architecture), CUDA, torch.bfloat16)
    fit(
        method := build_method(name, model, *EAGER.get(name, [])),
        to_device(random_images(8), model.device),
    )
    assert not any("Skipped" in warning for warning in method.warnings)


@pytest.mark.parametrize("make", MODELS)
def test_a_user_s_model_stays_on_its_device(make, tmp_path):
    model, state = make(tmp_path).cuda(), torch.cuda.get_rng_state()
    adapted = tta.adapt(
        model, random_images(4), method="test", options=SHORT, guard="watch", **MODELS[make]
    )
    assert all(weight.is_cuda for weight in adapted.parameters())
    assert changed(weights(model), weights(adapted)) and state.equal(torch.cuda.get_rng_state())


@pytest.mark.parametrize("optimizer", ["adam", "nesterov"])
def test_an_update_does_not_wait_for_the_device(optimizer):
    layer = torch.nn.Linear(2, 2).cuda()
    trainer = Trainer("step", layer, layer.parameters(), optimizer)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.set_lr(0.1)
        trainer.step({"loss": layer.weight.square().sum()})
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.pop_metrics()["step/loss"] > 0
