"""A DETR is not taught that a crowd is background."""

from types import SimpleNamespace

import pytest
import torch
from transformers.loss.loss_utils import LOSS_MAPPING

from tests.helpers import random_images, tiny_model
from tta.data.samples import Boxes
from tta.models.adapters.detr_loss import labels_of, sparing_crowds

OBJECT, CROWD = ((10, 10, 30, 30), 1, False), ((0, 0, 50, 100), 0, True)
# On the object, in the crowd, 60% in it, 40% in it, and outside.
QUERIES = torch.tensor([[[x, 0.2, 0.2, 0.2] for x in (0.2, 0.38, 0.48, 0.52, 0.8)]])


@pytest.mark.parametrize(
    ("name", "loss"), [("detr", "For"), ("deformable_detr", "DeformableDetrFor")]
)
def test_only_unmatched_queries_that_lie_mostly_in_a_crowd_are_spared(name, loss):
    config = SimpleNamespace(**vars(tiny_model(name).network.config), num_labels=3)
    config.model_type = name
    logits = torch.zeros(2, 1, 5, 4 if name == "detr" else 3, requires_grad=True)
    boxes = torch.stack([QUERIES.flip(1), QUERIES])  # The first is an auxiliary layer's.
    labels = labels_of([Boxes.labelled([OBJECT, CROWD], (100, 100))])
    own = LOSS_MAPPING[f"{loss}ObjectDetection"]
    sparing_crowds(own, logits[1], labels, "cpu", boxes[1], config, logits, boxes)[0].backward()
    trained = [True, False, False, True, True]
    assert logits.grad[:, 0].any(2).tolist() == [trained[::-1], trained]


@pytest.mark.parametrize("name", ["detr", "deformable_detr", "two_stage"])
def test_an_image_that_is_all_crowd_teaches_nothing_in_any_stage(name):
    model, images = tiny_model(name), random_images(1)
    everything = Boxes.labelled([((0, 0, 96, 64), 0, True)], (96, 64))
    everything.xyxy.mul_(3).sub_(1)  # Queries may reach beyond the image.
    assert model.loss(images, [everything]) == 0
    assert model.loss(images, [Boxes.labelled([], (96, 64))]) > 0
