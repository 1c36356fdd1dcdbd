import numpy as np
import pytest
import torch

from tta.data.benchmarks import cityscapes
from tta.data.samples import IGNORE, Boxes
from tta.tasks.detection.average_precision import average_precision
from tta.tasks.detection.calibration import are_correct, are_ignored, detection_ece
from tta.tasks.segmentation.metric import confusion, intersection_over_union

CATEGORIES = {7: "bus", 3: "car"}


def box(image, left=0, **fields):
    return {"image_id": image, "category_id": 3, "bbox": [left, 0, 10, 10], "score": 0.9} | fields


def test_no_detections_score_zero_and_empty_images_are_misses():
    assert average_precision([box(1)], [], CATEGORIES)["ap50"] == 0
    half = average_precision([box(1), box(2)], [box(1)], CATEGORIES)
    assert half["ap50"] == pytest.approx(100 * 51 / 101)


def test_the_truth_scores_100_whatever_its_ids():
    """Ids that are zero or repeat, and no `info` entry anywhere."""
    truth = [box(0, id=0), box(0, left=20, id=0), box(1, id=1)]
    scores = average_precision(truth, truth, CATEGORIES)
    assert (scores["ap50"], scores["ap"]) == pytest.approx((100, 100))
    assert scores["ap50_per_class"] == pytest.approx({"car": 100})


def test_ap_averages_over_iou_thresholds():
    scores = average_precision([box(1)], [box(1, left=2)], CATEGORIES)  # An IoU of 2/3.
    assert (scores["ap50"], scores["ap"]) == pytest.approx((100, 40))


def test_detections_in_a_crowd_are_not_counted():
    found = [box(1, score=0.5), box(1, left=50)]
    assert average_precision([box(1)], found, CATEGORIES)["ap50"] == pytest.approx(50)
    truth = [box(1), box(1, left=50, iscrowd=1)]
    assert average_precision(truth, found, CATEGORIES)["ap50"] == pytest.approx(100)


def test_miou_equals_a_hand_computed_one():
    truth = torch.tensor([0, 0, 0, 1, 1, IGNORE], dtype=torch.uint8)
    predicted = torch.tensor([0, 0, 1, 1, IGNORE, 2], dtype=torch.uint8)
    scores = intersection_over_union(confusion(truth, predicted, 3), "abc")
    assert scores["iou_per_class"] == pytest.approx({"a": 200 / 3, "b": 100 / 3})
    assert scores["miou"] == pytest.approx(50)


def test_dece_equals_a_hand_computed_one():
    # Ten at 0.92 with six correct; two in a sparse bin of another class; one under the threshold.
    scores = np.array([0.92] * 12 + [0.1])
    labels, correct = np.array([0] * 10 + [1] * 3), np.arange(13) < 6
    assert detection_ece(scores, labels, correct) == pytest.approx(100 * 10 / 12 * 0.32)
    assert detection_ece(scores[-1:], labels[-1:], correct[-1:]) is None


def test_duplicates_are_correct_and_other_classes_are_not():
    truth = Boxes.labelled([((0, 0, 5, 5), 0, False)], (10, 10))
    found = [((0, 0, 5, 5), 0, False)] * 2 + [((0, 0, 5, 5), 1, False), ((3, 3, 9, 9), 0, False)]
    assert are_correct(Boxes.labelled(found, (10, 10)), truth).tolist() == [
        True,
        True,
        False,
        False,
    ]


def seeded_masks():
    """Cityscapes label ids, with train ids that are right about half of the time."""
    random = np.random.RandomState(0)
    for _ in range(3):
        truth = random.randint(33, size=(40, 60)).astype(np.uint8)  # No bicycle is labelled.
        right = cityscapes.TABLE.table[truth]
        guess = random.randint(19, size=truth.shape)
        yield truth, np.where((random.rand(*truth.shape) < truth / 33) & (right < 19), right, guess)


def seeded_detections():
    """The rarest class has bins of under eight detections."""
    random = np.random.RandomState(0)
    scores, labels = random.rand(1500), random.choice(3, 1500, p=[0.6, 0.3, 0.1])
    return scores, labels, random.rand(1500) < scores**2


def test_miou_equals_that_of_cityscapesscripts():
    counts = sum(
        confusion(cityscapes.TABLE.convert(truth, ""), torch.from_numpy(found), 19)
        for truth, found in seeded_masks()
    )
    assert intersection_over_union(counts, cityscapes.CLASSES)["miou"] == pytest.approx(
        43.779984820687076
    )


def test_dece_equals_that_of_netcal():
    assert detection_ece(*seeded_detections()) == pytest.approx(15.997787744040389)


def test_a_detection_within_a_crowd_is_neither_right_nor_wrong():
    truth = Boxes.labelled([((0, 0, 50, 100), 0, True), ((0, 0, 10, 10), 0, False)], (100, 100))
    places = [
        ((20, 20, 30, 30), 0),
        ((20, 20, 30, 30), 1),
        ((60, 0, 70, 9), 0),
        ((0, 0, 10, 10), 0),
    ]
    found = Boxes.labelled([(*place, False) for place in places], (100, 100))
    assert are_ignored(found, truth).tolist() == [True, False, False, False]
