"""Saving and restoring a method, and states that do not fit."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import tta
from tests.helpers import build_method, method_class, random_images, tiny_model
from tests.methods.test_contract import EAGER, ONLINE, resources_of
from tests.stored import streams
from tests.stored.custom_methods import CustomLearner, CustomStep

IMAGES = random_images(12, streams.SIDE, streams.SIDE)


def through_a_file(state, folder):
    torch.save(state, folder / "state.pt")
    return torch.load(folder / "state.pt", weights_only=True)


def strings_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def next_logits(method):
    torch.manual_seed(1)
    return torch.cat([method.step(IMAGES[start : start + 4]).logits for start in (4, 8)])


@pytest.mark.parametrize("name", ONLINE)
def test_a_method_declares_all_that_its_steps_change(name, tmp_path):
    assert "state_attributes" in vars(method_class(name))
    method = build_method(name, tiny_model("resnet"), *EAGER.get(name, []))
    method.start(**resources_of(method, IMAGES[:2]))
    method.step(IMAGES[:4])
    state = method.state_dict()
    expected = next_logits(method)
    assert not any("tta." in text for text in strings_in(state))
    for saved in (state, state, through_a_file(state, tmp_path)):  # As in repeated rollbacks.
        method.load_state_dict(saved)
        assert next_logits(method).equal(expected)


@dataclass(eq=False, kw_only=True)
class Tempered(tta.OnlineMethod):
    """It holds what release 0.3.0 could not save: a parameter, and a NumPy number."""

    def start(self):
        self.scale = nn.Parameter(torch.ones(()))
        self.offset = (np.float64(0), torch.zeros(3))
        self.optimizer = torch.optim.SGD([self.scale], 0.5, momentum=0.9)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.5)

    @torch.enable_grad()
    def step(self, images):
        rows = self.model(images).detach()
        self.offset = (self.offset[0] + 1, self.offset[1] + torch.rand(3))
        rows = rows.with_classes(self.scale * rows.logits + self.offset[1] / self.offset[0])
        self.optimizer.zero_grad()
        rows.entropy().mean().backward()
        self.optimizer.step()
        self.scheduler.step()
        return rows.detach()


def online(method, seed=0, guard="watch", **options):
    torch.manual_seed(0)
    return tta.Online(
        streams.classifier(),
        method,
        options=options,
        batch_size=4,
        preprocess=streams.preprocess,
        guard=guard,
        seed=seed,
    )


@pytest.mark.parametrize(
    ("method", "options"), [(CustomStep, {}), (CustomLearner, {"lr": 0.1}), (Tempered, {})]
)
def test_a_user_s_method_needs_no_state_dict(method, options, tmp_path):
    first, second = (online(method, seed, **options) for seed in (0, 1))
    first(IMAGES[:4])
    second.load_state_dict(through_a_file(first.state_dict(), tmp_path))
    for start in (4, 8, 0):
        assert second(IMAGES[start : start + 4]).equal(first(IMAGES[start : start + 4]))


def trainer_in(state, part="method"):
    return state["stream"][part]["trainer"]["state_dict"]


DAMAGES = {
    "no format": lambda state: state.pop("format"),
    "no random state": lambda state: state.pop("random"),
    "short random state": lambda state: state.update(random=state["random"][:9]),
    "no bank": lambda state: state["stream"]["method"].pop("bank"),
    "no weight": lambda state: state["stream"]["method"]["model"]["state_dict"].popitem(),
    "other parameters": lambda state: trainer_in(state).update(parameters=["other"]),
    "other moments": lambda state: trainer_in(state)["optimizer"]["state"].update(
        {0: {"momentum_buffer": torch.zeros(5)}}
    ),
    "unfit for a rollback": lambda state: trainer_in(state, "healthy").pop("optimizer"),
    "mislabelled": lambda state: state.update(format=1),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_state_that_does_not_fit_changes_nothing(damage):
    saved, stream, twin = (online("pstarc", guard="enforce", optimizer="sgd") for _ in range(3))
    saved(IMAGES[:3])
    state = deepcopy(saved.state_dict())
    DAMAGES[damage](state)
    with pytest.raises(tta.InputError, match="no state of"):
        stream.load_state_dict(state)
    assert stream(IMAGES[4:7]).equal(twin(IMAGES[4:7]))
    assert stream.report.images == 3


def test_the_state_of_another_optimiser_is_refused():
    state = online("tent", optimizer="adam").state_dict()
    with pytest.raises(tta.InputError, match="its optimiser is not sgd"):
        online("tent", optimizer="sgd").load_state_dict(state)
