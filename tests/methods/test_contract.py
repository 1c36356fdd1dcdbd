"""Every method in conf/method runs on every tiny architecture."""

import pytest
import torch
from torch import nn

from tests.helpers import (
    METHODS,
    TINY,
    build_method,
    changed,
    label_for,
    pixel_model,
    random_images,
    tiny_model,
    weights,
)
from tta.errors import InputError
from tta.models.norms import norm_parameters


def fit(method, images):
    labels = [label_for(method.model, image) for image in images]
    granted = {"target_labels": labels} if "target_labels" in method.uses else {}
    return list(method.fit(images, **granted))


def names(model, parameters):
    wanted = set(map(id, parameters))
    return {name for name, p in model.named_parameters(remove_duplicate=False) if id(p) in wanted}


@pytest.mark.parametrize("architecture", TINY)
@pytest.mark.parametrize("name", METHODS)
def test_only_the_declared_weights_move(name, architecture):
    """Five images of two sizes at batch size two end in a batch of one."""
    model = tiny_model(architecture)
    before, method = weights(model), build_method(name, model)
    epochs = fit(method, [*random_images(4), *random_images(1, 96, 64)])
    assert not method.warnings
    assert all(torch.tensor(list(epoch.values())).isfinite().all() for epoch in epochs)

    moved = changed(before, weights(method.model))
    everything, encoder = (
        names(model, model.parameters()),
        names(model, model.encoder().parameters()),
    )
    early = list(model.encoder().parameters())
    early = names(model, early[: round(getattr(method, "frozen", 0) * len(early))])
    limits = {"source": set(), "norm": set(), "tent": names(model, norm_parameters(model))}
    allowed = limits.get(name, everything - early)
    assert moved & everything <= allowed
    assert bool(moved & encoder & allowed) == bool(allowed)
    assert bool(moved & allowed - encoder) == bool(allowed - encoder)
    assert all("running_" in key for key in moved - everything)
    assert bool(moved) == (name != "source")


@pytest.mark.parametrize("name", ["norm", "tent"])
def test_a_model_with_nothing_to_adapt_is_refused(name):
    with pytest.raises(InputError, match="this model has none"):
        build_method(name, pixel_model(nn.Conv2d(3, 3, 1)))


@pytest.mark.parametrize("name", ["tent", "test"])
def test_a_detector_that_proposes_nothing_stays_finite(name):
    model = tiny_model("faster_rcnn")
    model.network.rpn.score_thresh = 2
    assert len(model(random_images(2))) == 0
    method = build_method(name, model)
    fit(method, random_images(2))
    assert not method.warnings
    assert all(value.isfinite().all() for value in model.state_dict().values())
    assert len(model.decode(model(random_images(1)), (96, 64))) == 0
