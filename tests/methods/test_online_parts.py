"""The online methods' pieces, against values worked out by hand."""

import math

import pytest
import torch

from tests.helpers import build_method, changed, random_images, tiny_model, weights
from tta.methods import deyo
from tta.methods.common.augment import Views
from tta.methods.common.ema import ema_update, frozen_copy
from tta.methods.common.losses import dispersion, info_nce
from tta.methods.common.memory_bank import Bank
from tta.methods.cotta import random_positions
from tta.methods.csfda import reliable
from tta.methods.rotta import Memory
from tta.methods.shot import centroid_labels
from tta.models.norms import mixed_statistics
from tta.utils.errors import InputError


def test_dispersion_is_the_sum_over_other_rows():
    probs = torch.tensor([[1.0, 0], [0.5, 0.5], [0, 1]])
    assert dispersion(probs) == pytest.approx((0.5 + 1 + 0.5) / 3)


def test_info_nce_leaves_out_keys_that_are_no_negatives():
    x, y = torch.eye(2).split(1)
    loss = info_nce(x, y, torch.cat([x, y]), torch.tensor([[False, True]]))
    assert loss == pytest.approx(math.log(2))


def test_a_bank_forgets_its_oldest_and_counts_only_real_neighbours():
    bank = Bank(3, torch.eye(4)[:2], torch.tensor([[1.0], [2]]))
    bank.add(torch.eye(4)[2:], torch.tensor([[4.0], [8]]))
    query = torch.tensor([[9.0, 3, 2, 1]])
    assert [x.item() for x in bank.nearest(query, 5, skip=1)] == [12, 2]
    assert [x.item() for x in bank.nearest(query, 5, 0, torch.tensor([[False] * 3]))] == [0, 0]


def test_pstarc_fills_in_for_a_class_with_too_few_neighbours():
    method = build_method("pstarc", tiny_model("resnet"), "method.bank_per_class=1")
    method.start()
    with torch.no_grad():
        targets = method.targets(method.model(random_images(6)))
    torch.testing.assert_close(targets.sum(1), torch.full((6,), 5.0))


@pytest.mark.parametrize("term", ["augmentation", "attraction", "dispersion"])
def test_each_pstarc_term_switches_off(term):
    method = build_method("pstarc", tiny_model("resnet"), f"method.{term}=false")
    method.start()
    method.step(random_images(4))
    logged = {name.removeprefix("pstarc/") for name in method.pop_metrics()}
    assert logged == {"augmentation", "attraction", "dispersion"} - {term}


def test_shot_gives_no_row_to_a_class_without_members():
    features = torch.tensor([[5.0, 0], [5, 1], [4, 0], [0, 5], [1, 5]])
    probs = torch.tensor([[0.7, 0, 0.3]] * 2 + [[0.3, 0.4, 0.3]] + [[0, 0.7, 0.3]] * 2)
    assert centroid_labels(features, probs).tolist() == [0, 0, 0, 1, 1]


def test_csfda_adds_the_surest_row_of_a_missing_class():
    logits = torch.tensor([[9.0, 0], [0, 1], [0, 1], [1, 0]])
    confidence, spread = torch.tensor([0.9, 0.5, 0.6, 0.5]), torch.tensor([0, 0.5, 0.5, 0.5])
    assert reliable(logits, confidence, spread).tolist() == [True, False, True, False]


def test_rottas_memory_balances_classes_and_prefers_sure_images():
    memory = Memory(4, classes=2)
    for name, label, doubt in [
        ("a", 0, 0.9),
        ("b", 0, 0.1),
        ("c", 0, 0.2),
        ("d", 0, 1),
        ("e", 1, 1),
    ]:
        memory.offer(name, label, doubt)
    assert [item.image for item in memory.items] == ["b", "c", "e"]


def test_deyos_rows_follow_their_pixels():
    image, order = random_images(1, 32, 32)[0], torch.randperm(16)
    with torch.no_grad():
        rows = tiny_model("drn")([image])
    shuffled, moved = deyo.shuffle(image, order), deyo.shuffle_regions(rows, order[None])
    assert not shuffled.equal(image)
    for old, new in zip(*((32 * r.regions).round().int() for r in (rows, moved)), strict=True):
        assert image[:, old[1], old[0]].equal(shuffled[:, new[1], new[0]])


def test_t3a_keeps_the_surest_supports_and_leaves_its_prototypes_in_the_model():
    method = build_method("t3a", tiny_model("resnet"), "method.supports=2")
    method.start()
    images = random_images(12)
    live = method.step(images)
    assert method.labels.bincount().max() == 2
    method.update_bn(images)
    torch.testing.assert_close(method.model(images).logits, live.logits)


def test_eatas_fisher_term_holds_weights_back():
    def drift(weight):
        options = "method.margin=1", "method.redundancy=1", f"method.fisher_weight={weight}"
        method = build_method("eata", tiny_model("resnet"), "method.lr=0.01", *options)
        method.start(source_data=random_images(4))
        for count in range(4, 10):
            method.step(random_images(count))
        terms = zip(method.fisher, method.trainer.parameters, method.anchors, strict=True)
        return sum((fisher * (now - then) ** 2).sum() for fisher, now, then in terms)

    assert drift(50) < drift(0)


def test_sar_starts_again_when_entropy_collapses():
    method = build_method("sar", tiny_model("resnet"), "method.margin=1", "method.reset_below=9")
    before = weights(method.model)
    method.step(random_images(4))
    assert method.trainer.steps == 1
    assert not changed(before, weights(method.model)) and not method.trainer.optimizer.state


def test_a_teacher_averages_parameters_and_leaves_its_buffers():
    student = tiny_model("resnet")
    teacher = frozen_copy(student)
    before = weights(teacher)
    for value in student.state_dict().values():
        value += 10
    ema_update(teacher, student, 0.9)
    assert changed(before, weights(teacher)) == dict(teacher.named_parameters()).keys()
    torch.testing.assert_close(teacher.network.head.bias, before["network.head.bias"] + 1)


def test_mixed_statistics_lie_between_stored_and_batch_ones():
    layer, batch = torch.nn.BatchNorm1d(1, eps=1e-12).eval(), torch.tensor([[1.0], [7]])
    with mixed_statistics(layer, 0.375):  # A mean of 1.5, and a variance of 4.
        assert [layer(batch)[1].item() for _ in range(2)] == pytest.approx([2.75, 2.75])
    assert (layer.running_mean, layer.running_var) == (0, 1)
    with mixed_statistics(layer, 0.375, track=True):
        layer(batch)
    assert (layer.running_mean, layer.running_var) == (1.5, 4)


def test_frozen_statistics_stay_on_a_stream():
    model = tiny_model("drn")
    model.network.base[1].num_batches_tracked.zero_()
    images = random_images(2)
    method = build_method("norm", model)
    assert method.step(images).logits.equal(model(images).logits)
    assert "batch_share was taken as 0" in method.warnings[0]
    assert (
        not build_method("norm", tiny_model("drn")).step(images).logits.equal(model(images).logits)
    )


@pytest.mark.parametrize("view", ["weak", "strong", "cotta"])
def test_views_move_no_pixel_of_a_model_whose_rows_have_places(view):
    image = torch.zeros(3, 96, 96, dtype=torch.uint8)
    image[:, 10:30, 10:30] = 255

    def corners(located):
        torch.manual_seed(0)
        views = [getattr(Views(located), view)([image])[0].float().mean(0) for _ in range(8)]
        return {(v > (v.max() + v.min()) / 2)[12:28, 12:28].all().item() for v in views}

    assert corners(True) == {True}
    assert False in corners(False)


@pytest.mark.parametrize("chance", [0, 0.01, 0.5, 1])
def test_cotta_restores_each_weight_with_the_given_chance(chance):
    torch.manual_seed(0)
    places = random_positions(torch.empty(400, 500), chance).unique()
    assert len(places) / 200_000 == pytest.approx(chance, rel=0.05)


def test_a_model_with_one_class_is_refused_by_a_clustering_method():
    model = tiny_model("faster_rcnn")
    model.classes = ("car",)
    with pytest.raises(InputError, match="this model has one"):
        build_method("pstarc", model)
