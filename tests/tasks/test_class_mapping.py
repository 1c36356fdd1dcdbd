import pytest
import torch

from tests.helpers import class_tree
from tests.networks import constant_classifier, run_checkpoint
from tta.data.samples import IGNORE, Boxes
from tta.tasks import DETECTION, SEGMENTATION
from tta.tasks.class_mapping import require_classes
from tta.utils.errors import InputError

MODEL, DATASET = ["N/A", "Person", "car"], ["car", "person"]
CRANES = ["crane", "heron", "crane"]  # A bird, a bird and a machine.


def test_classes_map_by_name():
    boxes = Boxes.detected(torch.zeros(3, 4), torch.arange(3), torch.tensor([0.25, 0.5, 0.75]))
    renamed = DETECTION.renumber(boxes, MODEL, DATASET)
    assert (renamed.labels.tolist(), renamed.scores.tolist()) == ([1, 0], [0.5, 0.75])
    mask = torch.tensor([0, 1, 2, IGNORE], dtype=torch.uint8)
    assert SEGMENTATION.renumber(mask, MODEL, DATASET).tolist() == [IGNORE, 1, 0, IGNORE]


def test_a_class_that_the_model_lacks_is_named():
    with pytest.raises(InputError, match="classes tram"):
        require_classes([*DATASET, "tram"], MODEL)


def test_a_label_that_could_mean_two_outputs_is_refused_with_both_names():
    with pytest.raises(InputError, match=r"'Crane \(0\)' or 'crane \(2\)'"):
        require_classes(["crane"], ["Crane", "heron", "crane"])
    require_classes(["heron"], CRANES)
    require_classes(CRANES, CRANES)


@pytest.mark.parametrize(("folder", "accuracy"), [("crane (0)", 0), ("crane (2)", 100)])
def test_two_outputs_with_one_name_stay_two_classes(folder, accuracy, tmp_path):
    constant_classifier(tmp_path / "model", CRANES, [0.0, 0.0, 5.0])
    class_tree(tmp_path, ["images"], [folder], 1)
    result = run_checkpoint(tmp_path, "dataset=class_folders", "dataset.pool_size=0")
    assert result["source"]["accuracy"] == accuracy
    assert ",crane (2)," in (tmp_path / "run/predictions.csv").read_text()
