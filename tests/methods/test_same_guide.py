"""The baselines that have `auto`'s guide."""

import math

import pytest
import torch
from torch import nn
from torchvision.transforms.functional import to_tensor

import tta
from tests.helpers import build_method, random_images, tiny_model
from tests.tinted import CAST, COLOURS, accuracy, clip_folder, source_model, tinted
from tta.methods.prode import mutual_information
from tta.models.guides.zero_shot import OpenVocabularyDetector
from tta.utils.errors import InputError

RATES = {"autodistill": 1e-3, "prode": 1e-3}


def adapt(method, names):
    pool, _ = tinted(96, torch.Generator().manual_seed(1), CAST)
    options = {"guide.name": clip_folder(), "lr": RATES[method]}
    arguments = {"class_names": names, "preprocess": to_tensor, "guard": "off", "batch_size": 16}
    return tta.adapt(source_model(nn.Identity), pool, method, options=options, **arguments)


@pytest.mark.parametrize("method", RATES)
def test_the_guide_teaches_under_a_colour_cast(method):
    scored = tinted(600, torch.Generator().manual_seed(2), CAST)
    before = accuracy(source_model(nn.Identity), *scored)
    assert accuracy(adapt(method, COLOURS), *scored) > before + 10


@pytest.mark.parametrize("method", RATES)
def test_numbered_classes_are_refused(method):
    with pytest.raises(InputError, match="the classes in words"):
        adapt(method, None)


def test_mutual_information_runs_from_nothing_to_the_entropy():
    sure, unsure = torch.eye(4), torch.full((4, 4), 0.25)
    assert mutual_information(sure, sure) == pytest.approx(math.log(4), abs=1e-3)
    assert mutual_information(sure, unsure) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("architecture", ["faster_rcnn", "detr", "deformable_detr"])
def test_a_detector_learns_each_of_the_guide_s_confident_objects_once(architecture, monkeypatch):
    boxes = torch.tensor([[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.5, 0.5, 1, 1], [0, 0.5, 0.5, 1]])
    scores = torch.tensor([[0.3, 0.2], [0.2, 0.01], [0.01, 0.11], [0.09, 0.01]])
    rows = OpenVocabularyDetector.rows(scores.logit(), torch.zeros(4).long(), 1, boxes)
    monkeypatch.setattr(OpenVocabularyDetector, "predict", lambda *_: [rows])
    method = build_method("autodistill", tiny_model(architecture, COLOURS[:2]))
    monkeypatch.setattr(method, "train", lambda images, labels: labels)
    (label,) = method.fit(random_images(1))
    assert label.labels.tolist() == [0, 1] and label.xyxy.equal(boxes[[0, 2]])
