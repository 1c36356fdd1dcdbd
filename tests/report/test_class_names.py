"""The run's picture shows what the model really predicts, in words."""

import json

import pytest
from PIL import Image

from tests.helpers import class_tree, random_images
from tests.networks import constant_classifier, run_checkpoint
from tta.data.samples import Category
from tta.evaluation.records.details import pack_image, read_details
from tta.report.pictures import draw_comparison
from tta.tasks import CLASSIFICATION
from tta.tasks.pictures import Example


def drawn(path, prediction, classes):
    (image,) = random_images(1)
    draw_comparison(
        path, CLASSIFICATION, [Example(image, prediction, prediction, Category(0))], "abc", classes
    )
    return Image.open(path).tobytes()


def test_a_prediction_that_the_dataset_lacks_is_named_in_words(tmp_path):
    constant_classifier(tmp_path / "model", ["n01440764", "n01443537"], [0.0, 5.0])
    class_tree(tmp_path, ["images"], ["n01440764"], 1)
    run_checkpoint(tmp_path, "dataset=class_folders", "dataset.pool_size=0")
    ((_, before, after, _),) = read_details(tmp_path / "run", CLASSIFICATION)["examples"]
    assert (before.index, before.name, after.name) == (-1, "goldfish", "goldfish")
    picture = drawn(tmp_path / "a.png", before, ["n01440764"])
    assert picture == drawn(tmp_path / "b.png", Category(1), ["tench", "goldfish"])


@pytest.mark.parametrize(("index", "name"), [(1, "goldfish"), (-1, "(not recorded)")])
def test_details_of_format_1_are_drawn(index, name, tmp_path):
    example = [pack_image(random_images(1)[0]), [index, 0.9], [index, 0.9], [0, 1.0]]
    (tmp_path / "details.json").write_text(json.dumps({"format": 1, "examples": [example]}))
    ((_, before, _, _),) = read_details(tmp_path, CLASSIFICATION)["examples"]
    picture = drawn(tmp_path / "a.png", before, ["n01440764", "n01443537"])
    assert picture == drawn(tmp_path / "b.png", Category(1), ["tench", name])
