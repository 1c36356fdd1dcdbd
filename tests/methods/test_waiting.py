"""A meta tensor has no values, so a step that runs on them never waits for a GPU's."""

import pytest
import torch

from tests.helpers import build_method, random_images, tiny_model
from tta.models.rows import Rows

pytestmark = pytest.mark.parametrize("architecture", ["resnet", "drn"])


def on_meta(name, architecture):
    method = build_method(name, tiny_model(architecture))
    return method, method.model.to("meta")


def meta_images():
    return [image.to("meta") for image in random_images(3)]


def test_a_prediction_reads_no_value(architecture):
    assert len(on_meta("source", architecture)[0].step(meta_images()).split()) == 3


@pytest.mark.parametrize("name", ["tent", "test"])
def test_a_loss_and_its_gradient_read_no_value(architecture, name):
    (method, model), images = on_meta(name, architecture), meta_images()
    if name == "test":
        labels = Rows.join([rows.mirror() for rows in model(images).detach().split()])
        views = [method.student.strong(image) for image in images]
        losses = method.student.distil(method.model, views, labels)
    else:
        losses = method.losses(images)[1]
    torch.stack(list(losses.values())).sum().backward()
    assert any(weight.grad is not None for weight in model.parameters())
