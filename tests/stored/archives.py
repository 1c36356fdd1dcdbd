"""The archives of files that releases wrote, and reading the predictions in them."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from tests.helpers import compose
from tests.stored.locations import FOLDER, LOCAL
from tta.runs import experiment


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def run(folder, *overrides):
    return experiment.run(compose(*overrides, *LOCAL), Path(folder))


def assert_checkpoint_opens_whole(stored, folder):
    """`stored` holds a checkpoint, the options that it needs and the predictions that it gave."""
    checkpoint = stored / "adapted.safetensors"
    overrides = read_json(stored / "overrides.json")
    result = run(folder, *overrides, f"checkpoint={checkpoint}", "method=source")
    assert result["classes"] == read_json(stored / "result.json")["classes"]
    assert_same_predictions(folder, stored)
    saved_again = load_file(folder / "adapted.safetensors")
    for name, tensor in load_file(checkpoint).items():
        if not name.startswith("source_statistics."):  # No prediction depends on these.
            assert saved_again[name].equal(tensor), name


def assert_same_predictions(folder, stored):
    if (stored / "predictions.csv").exists():
        _, *actual = read_csv(folder / "predictions.csv")
        _, *expected = read_csv(stored / "predictions.csv")
        assert [row[:3] for row in actual] == [row[:3] for row in expected]
        confidences = [[float(row[3]) for row in rows] for rows in (actual, expected)]
        np.testing.assert_allclose(*confidences, atol=0.01)  # CPUs differ in resizing.
    elif (stored / "predictions.json").exists():
        assert_same_detections(_detections(folder), _detections(stored))
    else:
        assert_same_masks(_masks(folder), _masks(stored))


def assert_same_masks(actual, expected):
    """Resizing rounds differently between torch versions, which tips pixels on a border."""
    assert (actual == expected).float().mean() >= 0.995


def assert_same_detections(actual, expected):
    """Rounding may reorder detections, and swap a few at the thresholds of score and overlap."""
    distances = torch.cdist(actual.double(), expected.double(), p=torch.inf)
    for side in (0, 1):
        assert (distances.amin(side) < 0.05).float().mean() >= 0.9


def detection_row(image, label, box, score):
    """Scaled so that one tolerance suits pixels and scores."""
    return [image, label, *box, 100 * score]


def _detections(folder):
    records = read_json(folder / "predictions.json")
    keys = "image_id", "category_id", "bbox", "score"
    return torch.tensor([detection_row(*(record[key] for key in keys)) for record in records])


def read_mask(path):
    return torch.from_numpy(np.array(Image.open(path)))


def _masks(folder):
    return torch.stack([read_mask(path) for path in sorted(folder.glob("predictions/*.png"))])
