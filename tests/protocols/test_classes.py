import pytest
import torch

from tta.data.samples import IGNORE, Boxes
from tta.errors import InputError
from tta.protocols.classes import rename, require_classes

MODEL, DATASET = ["N/A", "Person", "car"], ["car", "person"]


def test_classes_map_by_name():
    boxes = Boxes.detected(torch.zeros(3, 4), torch.arange(3), torch.tensor([0.25, 0.5, 0.75]))
    renamed = rename(boxes, MODEL, DATASET)
    assert (renamed.labels.tolist(), renamed.scores.tolist()) == ([1, 0], [0.5, 0.75])
    mask = torch.tensor([0, 1, 2, IGNORE], dtype=torch.uint8)
    assert rename(mask, MODEL, DATASET).tolist() == [IGNORE, 1, 0, IGNORE]


def test_a_class_that_the_model_lacks_is_named():
    with pytest.raises(InputError, match="classes tram"):
        require_classes([*DATASET, "tram"], MODEL)
