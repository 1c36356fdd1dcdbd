from dataclasses import replace

import pytest
import torch
from torch import nn

from tests.helpers import (
    TINY,
    build_method,
    changed,
    pixel_model,
    random_images,
    tiny_model,
    weights,
)
from tta.methods.common import consistency as views
from tta.methods.common.consistency import AnchoredConsistency, PooledConsistency
from tta.models.norms import measure_statistics, restate_statistics


@pytest.fixture
def pixels():
    return pixel_model(nn.Identity())


def test_anchored_consistency_equals_a_hand_computed_loss(pixels):
    image = torch.tensor([[1, 3]], dtype=torch.uint8).expand(3, 1, 2)
    consistency = AnchoredConsistency(pixels, [image], 1, strong=lambda image: 2 * image)
    assert consistency([0])["consistency"].item() == (1 + 9) / 2


def test_pooled_consistency_puts_the_predictor_on_the_weak_view(pixels, monkeypatch):
    monkeypatch.setattr(views, "rotate_crop", lambda image: image)
    monkeypatch.setattr(views, "rand_augment", lambda image: 2 * image)
    image = torch.tensor([[1, 3]], dtype=torch.uint8).expand(3, 1, 2)
    consistency = PooledConsistency(pixels, [image])
    consistency.predictor = lambda weak: 5 * weak
    assert consistency([0])["consistency"].item() == (4 - 5 * 2) ** 2


def watch_teacher(method):
    """A list that gets the teacher and its first weights when `fit` starts to train it."""
    seen, train = [], method.train_teacher

    def spy(teacher, images):
        seen.extend([teacher, weights(teacher)])
        return train(teacher, images)

    method.train_teacher = spy
    return seen


def run_until(key, epochs):
    next(values for values in epochs if key in values)


@pytest.mark.parametrize("architecture", TINY)
def test_stage_one_moves_only_the_teachers_encoder(architecture):
    method = build_method("test", tiny_model(architecture), "method.judged=false")
    seen = watch_teacher(method)
    run_until("teacher/epoch", method.fit(random_images(4)))
    teacher, start = seen
    encoder = set(teacher.encoder().parameters())
    moved = changed(start, weights(teacher))
    assert moved
    assert moved <= {name for name, p in teacher.named_parameters() if p in encoder}
    assert not changed(start, weights(method.model))


def test_the_frozen_teacher_stays_bit_identical_and_labels_each_view_once():
    method, calls = build_method("test", tiny_model("drn")), []
    method.student = replace(method.student, epochs=3)
    seen, epochs = watch_teacher(method), method.fit(random_images(2))
    run_until("teacher/epoch", epochs)
    teacher, start = seen
    teacher.register_forward_hook(lambda *_: calls.append(1))
    trained = weights(teacher)
    assert len(list(epochs)) == 3
    assert len(calls) == len(method.labelling.scales)
    assert not changed(trained, weights(teacher))
    assert changed(start, weights(method.model))


@pytest.mark.parametrize(
    ("ablation", "absent"),
    [
        ("null", set()),
        ("no_stage1", {"consistency"}),
        ("only_classes", {"boxes", "detection"}),
        ("teacher", {"kl", "entropy", "boxes", "detection"}),
    ],
)
def test_ablations_drop_their_terms(ablation, absent):
    method = build_method("test", tiny_model("faster_rcnn"), f"method.ablation={ablation}")
    before = weights(method.model)
    logged = {key.split("/")[1] for epoch in method.fit(random_images(2)) for key in epoch}
    terms = {"consistency", "kl", "entropy", "boxes", "detection"}
    assert terms - logged == absent
    assert "network.backbone.body.layer2.0.conv1.weight" in changed(before, weights(method.model))


@pytest.mark.parametrize(("brightness", "equalized"), [(0.3, 1), (1, 0)])
def test_equalised_views_vote_only_when_they_lessen_the_shift(brightness, equalized):
    model, source = pixel_model(nn.BatchNorm2d(3)), [image // 4 * 3 for image in random_images(2)]
    restate_statistics(model.network, measure_statistics(model, [source]))
    pool = [(image * brightness).byte() for image in source]
    first = next(build_method("test", model).fit(pool))
    assert first["labelling/equalized"] == first["alignment/severity"] == equalized
