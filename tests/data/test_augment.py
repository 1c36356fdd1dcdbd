import pytest
import torch

from tta.data.augment import crop, labelled_views
from tta.data.images import size_of
from tta.data.samples import Boxes


def test_a_box_cropped_to_nothing_goes_with_its_label_and_score():
    xyxy = torch.tensor([[0, 0, 0.5, 0.5], [0.25, 0.25, 0.75, 0.75]])
    boxes = Boxes.detected(xyxy, torch.tensor([4, 5]), torch.tensor([0.25, 0.5]))
    _, kept = crop(torch.zeros(3, 40, 80), boxes, (0, 20), (80, 20))
    assert (kept.labels.tolist(), kept.scores.tolist()) == ([5], [0.5])
    assert kept.pixels((80, 20)).tolist() == [[20, 0, 60, 10]]


@pytest.mark.parametrize("seed", range(8))
def test_boxes_and_masks_follow_the_image(seed):
    image = torch.zeros(3, 64, 96, dtype=torch.uint8)
    image[:, 20:50, 30:56] = 255
    boxes = Boxes.labelled([((30, 20, 56, 50), 0, False)], (96, 64))
    torch.manual_seed(seed)
    views, (box, mask) = labelled_views(
        [(image, boxes), (image, image[0] // 255)], (0.7, 1.4), (80, 48)
    )
    rows, columns = (views[0][0] > 127).nonzero(as_tuple=True)
    extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert box.pixels(size_of(views[0]))[0].tolist() == pytest.approx(list(map(int, extent)), abs=1)
    assert ((views[1][0] > 127) == mask).float().mean() > 0.98
