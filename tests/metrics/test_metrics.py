import numpy as np
import pytest
import torch

from tta.data.samples import IGNORE, Boxes
from tta.metrics.boxes import average_precision
from tta.metrics.calibration import are_correct, detection_ece
from tta.metrics.masks import confusion, intersection_over_union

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
