import pytest
import torch
from torch.nn import functional as F

from tests.helpers import tiny_model
from tta.models.rows import Rows
from tta.selection import prior
from tta.selection.boxes import fused_boxes, rescaled
from tta.selection.judge import Judge, predictions_of
from tta.selection.names import are_mixed_up, are_placeholders
from tta.selection.teachers import BoxTeacher, ClassTeacher


def class_rows(logits):
    count = len(logits)
    return Rows(logits, "softmax", torch.arange(count), count, torch.zeros(count, 4)).split()


def box_rows(logits, boxes, scoring):
    logits, boxes = torch.tensor(logits), torch.tensor(boxes)
    return Rows(
        logits, scoring, torch.zeros(len(boxes), dtype=torch.int64), 1, boxes, boxes[:, None]
    )


def answers(rows):
    return Rows.join(rows).logits.argmax(1)


@pytest.mark.parametrize(("sureness", "winner"), [(8.0, "model"), (0.5, "guide")])
def test_a_guide_that_often_disagrees_overrules_only_an_unsure_model(sureness, winner):
    own = torch.arange(60) % 5
    guessed = torch.cat([own[:30], (own[30:] + 1) % 5])
    teacher = ClassTeacher(None, class_rows(20.0 * F.one_hot(guessed)))
    fused = teacher.labels(class_rows(sureness * F.one_hot(own)))
    assert answers(fused).equal(own if winner == "model" else guessed)


def test_swapped_names_are_told_from_a_collapsed_model():
    guide = torch.arange(140) // 2 % 7
    assert are_mixed_up(guide, torch.tensor([1, 0, 2, 3, 4, 5, 6])[guide])
    assert not are_mixed_up(guide, guide)
    assert not are_mixed_up(guide, guide.where(guide > 3, 0))


def test_placeholders():
    words = ["0", "LABEL 12", "class3", "N/A", "background", "dog", "747 jet", "label"]
    assert are_placeholders(words).tolist() == [True] * 5 + [False] * 3


def test_a_prior_is_only_for_a_pool_whose_classes_repeat():
    assert prior.pseudo_count_of(class_rows(torch.eye(1000)[:192])) is None
    assert prior.pseudo_count_of(class_rows(torch.eye(1000)[torch.arange(192) % 10])) < 0.1
    assert prior.pseudo_count_of(class_rows(torch.eye(7)[torch.arange(196) % 7])) == 1000


def test_a_prior_corrects_a_close_call_for_a_class_that_no_other_image_shows():
    logits = 10 * torch.eye(100)[torch.arange(40) % 2]
    logits[0, 50] = 11
    assert answers(prior.with_prior(class_rows(logits), 0.1)).equal(torch.arange(40) % 2)


def test_a_guides_box_backs_one_row_and_an_unbacked_row_loses_half():
    left, right = [0, 0, 0.4, 0.4], [0.6, 0.6, 1, 1]
    own = box_rows([[0.0, -9, 0], [-1, -9, 0], [-9, 9, 0]], [left, left, right], "background")
    (guide,) = rescaled([box_rows([[-2.0, -5], [-3, -5]], [left, left], "sigmoid")], count=10)
    assert len(guide) == 1
    expected = torch.tensor([[0.75, 0], [0.134, 0], [0, 0.5]])
    torch.testing.assert_close(fused_boxes(own, guide).probs(), expected, atol=0.01, rtol=0)


def test_a_student_is_judged_by_the_mean_of_the_guide_and_the_fused_boxes():
    """The student has found the object that only the fused labels show."""
    left, right = [0, 0, 0.4, 0.4], [0.6, 0.6, 1, 1]
    model = tiny_model("detr", ["car"])
    one = [box_rows([[9.0, 0]], [left], "background")] * 8
    both = [box_rows([[9.0, 0], [5, 0]], [left, right], "background")] * 8
    student, parent = predictions_of(model, both), predictions_of(model, one)
    gains = [
        Judge(model, *BoxTeacher(model, one).references(both, for_students)).gain(student, parent)
        for for_students in (False, True)
    ]
    assert [gain.value for gain in gains] == pytest.approx([0, 25], abs=0.5)
