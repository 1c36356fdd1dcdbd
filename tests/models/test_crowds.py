"""Training takes no crowd or ignored region for background."""

import pytest
import torch

from tests.helpers import random_images, tiny_model
from tta.data.samples import Boxes
from tta.models.adapters.proposals import outside_crowds
from tta.tasks import DETECTION

SIZE = (96, 64)


@pytest.fixture
def detector():
    return tiny_model("faster_rcnn")


def test_a_proposal_in_a_crowd_is_left_out_unless_it_shows_a_labelled_object():
    targets = Boxes.labelled([((0, 0, 48, 64), 0, True), ((10, 10, 30, 30), 1, False)], SIZE)
    proposals = torch.tensor([[5, 40, 25, 60], [11, 11, 30, 30], [40, 0, 90, 20], [30, 0, 50, 20]])
    assert outside_crowds(proposals.float(), targets, SIZE).tolist() == [False, True, True, False]


def test_a_crowd_gives_the_box_head_no_gradient_and_the_proposal_network_less(detector):
    def gradients(objects):
        torch.manual_seed(0)
        detector.requires_grad_().zero_grad()
        loss = detector.loss(random_images(1), [Boxes.labelled(objects, SIZE)])
        assert loss.isfinite()
        loss.backward()
        head = detector.class_layer().bias.grad
        named = detector.named_parameters()
        rpn = next(p.grad for n, p in named if n.endswith(("cls_logits.bias", "ness_logits.bias")))
        return head is not None and bool(head.any()), rpn.clone()

    in_background, with_all_anchors = gradients([])
    in_crowd, with_outer_anchors = gradients([((0, 0, *SIZE), 0, True)])
    assert in_background and not in_crowd
    assert not with_all_anchors.allclose(with_outer_anchors)


def test_a_crop_keeps_crowds():
    boxes = Boxes.labelled([((0, 0, 48, 64), 0, True)], SIZE)
    kept = DETECTION.crop(boxes, (24, 0), (48, 64), SIZE)
    assert kept.crowd.tolist() == [True] and kept.xyxy.tolist() == [[0, 0, 0.5, 1]]
