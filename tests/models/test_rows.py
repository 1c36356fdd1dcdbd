from math import log

import pytest
import torch

from tta.models.rows import Rows, weighted_mean


def rows(probs, scoring, image=None, count=1):
    probs = torch.tensor(probs)
    logits = probs.logit() if scoring == "sigmoid" else probs.log()
    image = torch.tensor(image or [0] * len(probs))
    return Rows(logits, scoring, image, count, torch.tensor([[0.1, 0.2, 0.4, 0.9]] * len(probs)))


def test_softmax_entropy_and_kl():
    student, teacher = rows([[0.5, 0.25, 0.25]], "softmax"), rows([[0.8, 0.1, 0.1]], "softmax")
    assert student.entropy().item() == pytest.approx(1.5 * log(2))
    assert student.kl(teacher).item() == pytest.approx(0.8 * log(1.6) + 0.2 * log(0.4))


def test_sigmoid_scores_are_independent_choices():
    student, teacher = rows([[0.5, 0.5]], "sigmoid"), rows([[0.9, 0.5]], "sigmoid")
    assert student.entropy().item() == pytest.approx(2 * log(2))
    assert student.kl(teacher).item() == pytest.approx(0.9 * log(1.8) + 0.1 * log(0.2))
    assert teacher.foreground().item() == pytest.approx(0.9)


def test_background_is_no_class_but_counts_in_the_entropy():
    proposal = rows([[0.25, 0.25, 0.5]], "background")
    assert proposal.probs()[0].tolist() == pytest.approx([0.25, 0.25])
    assert proposal.foreground().item() == pytest.approx(0.5)
    assert proposal.entropy().item() == pytest.approx(1.5 * log(2))


def test_split_and_join_keep_images_without_rows():
    batch = rows([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]], "softmax", image=[0, 0, 2], count=4)
    assert [len(part) for part in batch.split()] == [2, 0, 1, 0]
    joined = Rows.join(batch.split())
    assert (joined.image.tolist(), joined.image_count) == ([0, 0, 2], 4)
    assert torch.equal(joined.logits, batch.logits)


def test_mirror():
    assert rows([[1.0]], "softmax").mirror().regions[0].tolist() == pytest.approx(
        [0.6, 0.2, 0.9, 0.9]
    )


def test_mean_of_nothing_is_zero():
    assert weighted_mean(torch.zeros(0)) == 0
    assert weighted_mean(torch.ones(3), torch.zeros(3)) == 0
