import numpy as np
import pytest
import torch
from torchvision.ops import masks_to_boxes

from tta.data.samples import Boxes
from tta.tasks import DETECTION, SEGMENTATION
from tta.tasks.training_views import labelled_views


def test_a_box_cropped_to_nothing_goes_with_its_label_and_score():
    xyxy = torch.tensor([[0, 0, 0.5, 0.5], [0.25, 0.25, 0.75, 0.75]])
    boxes = Boxes.detected(xyxy, torch.tensor([4, 5]), torch.tensor([0.25, 0.5]))
    kept = DETECTION.crop(boxes, (0, 20), (80, 20), (80, 40))
    assert (kept.labels.tolist(), kept.scores.tolist()) == ([5], [0.5])
    assert kept.pixels((80, 20)).tolist() == [[20, 0, 60, 10]]


@pytest.mark.parametrize("seed", range(40))
def test_a_box_and_its_mask_stay_on_the_same_pixels_through_any_view(seed):
    """The object is white, so the image itself shows where its label must be."""
    random = np.random.default_rng(seed)
    width, height = random.integers(48, 200, 2).tolist()
    left, top = (int(random.integers(side - 16)) for side in (width, height))
    right, bottom = (
        int(random.integers(left + 16, width + 1)),
        int(random.integers(top + 16, height + 1)),
    )
    mask = torch.zeros(height, width, dtype=torch.uint8)
    mask[top:bottom, left:right] = 7
    image = (255 * (mask == 7)).byte().expand(3, -1, -1)
    boxes = Boxes.labelled([((left, top, right, bottom), 7, False)], (width, height))
    views = []
    for task, label in ((SEGMENTATION, mask), (DETECTION, boxes)):
        torch.manual_seed(seed)
        views.append(labelled_views(task, [(image, label)], (0.5, 2), (64, 48)))
    ([view], [mask]), ([same], [boxes]) = views
    assert (
        view.equal(same) and mask.shape == view.shape[1:] and set(mask.unique().tolist()) <= {0, 7}
    )
    assert (mask[view[0] > 250] == 7).all() and (mask[view[0] < 5] == 0).all()
    if mask.any():
        corners = masks_to_boxes(mask[None]) + torch.tensor([0, 0, 1, 1])
        torch.testing.assert_close(boxes.pixels(view.shape[:0:-1]), corners, atol=0.51, rtol=0)
    else:
        sides = boxes.pixels(view.shape[:0:-1]).view(-1, 2, 2).diff(dim=1)
        assert len(boxes) == 0 or sides.min() <= 0.51
