"""A tally gives the task's own score, and a weight of two counts as a second copy of an image."""

import pytest
import torch

from tta.data.samples import IGNORE, Benchmark, Boxes, Category
from tta.tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from tta.tasks.tally import bootstrap_weights


def categories():
    return Category(int(torch.randint(3, ()))), Category(int(torch.randint(3, ())))


def masks():
    prediction, target = torch.randint(3, (2, 9, 9), dtype=torch.uint8)
    target[0] = IGNORE
    return prediction, target


def boxes():
    corners = 0.6 * torch.rand(6, 2)
    xyxy, labels = torch.cat([corners, corners + 0.3], 1), torch.arange(6) % 3
    found = xyxy.repeat(2, 1) + 0.09 * torch.rand(12, 1)
    target = Boxes(xyxy, labels, torch.ones(6), torch.rand(6) < 0.2)
    return Boxes.detected(found, labels.repeat(2), torch.rand(12)), target


@pytest.mark.parametrize(
    ("task", "draw"), [(CLASSIFICATION, categories), (SEGMENTATION, masks), (DETECTION, boxes)]
)
def test_weighted_scores_are_those_of_the_resampled_images(task, draw):
    torch.manual_seed(0)
    pairs, weights = [draw() for _ in range(12)], bootstrap_weights(12)[:4]
    scores = task.tally(*zip(*pairs, strict=True), 3).scores(weights)
    for counts, score in zip(weights, scores, strict=True):
        metric = task.metric()
        for number, index in enumerate(torch.arange(12).repeat_interleave(counts.long())):
            metric += task.metric.of(*pairs[index], number + 1, (1000, 1000), 3)
        expected = metric.scores(Benchmark(task.name, ("a", "b", "c"), [], [], []))[task.headline]
        assert score == pytest.approx(expected, abs=0.3)


def test_a_constant_answer_has_no_skill():
    references, weights = [Category(0)] * 9 + [Category(1)], torch.ones(1, 10)
    tally = CLASSIFICATION.tally([Category(0)] * 10, references, 2)
    assert (tally.scores(weights), tally.skill(weights)) == (90, pytest.approx(0, abs=1e-4))
