import json
import os

import pytest
import torch
from PIL import Image

from tests.helpers import random_images
from tta.data.images import Images, Resolution
from tta.data.pixels.raster import Raster
from tta.data.samples import Benchmark, Boxes, Category, Sample
from tta.report.pictures import draw_comparison, draw_labels
from tta.tasks import CLASSIFICATION, DETECTION, SEGMENTATION, task_named
from tta.tasks.pictures import Example

LATIN_1 = os.fsdecode(b"caf\xe9")
BOX = Boxes.detected(torch.tensor([[0.0, 0.0, 1.0, 1.0]]), torch.tensor([0]), torch.tensor([0.9]))
MASK = torch.zeros(64, 96, dtype=torch.uint8)


def write(folder, task, found):
    sample = Sample(
        folder, f"{LATIN_1}.png", Category(0), pixels=lambda: Raster(MASK.numpy()[..., None])
    )
    benchmark = Benchmark(task, ["cup"], [], [], [sample], labelled=False)
    predictions = task_named(task).writer(folder, benchmark, Images([sample], Resolution(32)))
    predictions.add(0, found, found, ("cup",))
    predictions.close()


def test_a_file_name_that_is_not_utf_8_is_kept(tmp_path):
    write(tmp_path, "detection", BOX)
    (record,) = json.loads((tmp_path / "predictions.json").read_bytes())
    assert os.fsencode(record["file_name"]) == b"caf\xe9.png"
    write(tmp_path, "segmentation", MASK)
    assert [os.fsencode(path.name) for path in tmp_path.glob("predictions/*")] == [b"caf\xe9.png"]


@pytest.mark.parametrize(
    ("task", "label"), [(CLASSIFICATION, Category(0)), (DETECTION, BOX), (SEGMENTATION, MASK)]
)
def test_names_that_are_not_utf_8_are_drawn(task, label, tmp_path):
    (image,) = random_images(1)
    draw_labels(tmp_path / "labels.png", task, {"pool": ([(LATIN_1, image, label)], [LATIN_1])})
    draw_comparison(
        tmp_path / "both.png", task, [Example(image, label, label)], ["a", "b"], [LATIN_1]
    )
    assert all(Image.open(tmp_path / name).width > 500 for name in ("labels.png", "both.png"))
