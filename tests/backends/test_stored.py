"""Stored files of the optional libraries' models open whole. See `tests/stored/make.py`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import REPOSITORY
from tests.stored.archives import (
    assert_checkpoint_opens_whole,
    assert_same_masks,
    assert_same_predictions,
    read_mask,
    run,
    unpack,
)

MMSEG = Path("checkpoints/mmseg")
SEGMENT = """
import sys, torch
from mmseg.apis import inference_model, init_model
config, weights, image, out = sys.argv[1:]
torch.save(inference_model(init_model(config, weights, "cpu"), image).pred_sem_seg.data[0], out)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack("0.3.0-backends", tmp_path_factory.mktemp("release"))


@pytest.fixture(autouse=True)
def in_release_folder(release, monkeypatch):
    monkeypatch.chdir(release)


@pytest.mark.parametrize("name", ["mmseg", "detectron2"])
def test_a_checkpoint_gives_its_predictions(name, tmp_path):
    assert_checkpoint_opens_whole(Path("checkpoints", name), tmp_path)


def test_an_exported_drn_runs_in_mmsegmentation(tmp_path):
    """In a new process, where only the config's own imports can register the backbone."""
    image = min(Path("data/leftImg8bit_foggy/val").rglob("*.png"))
    files = MMSEG / "mmseg/config.py", MMSEG / "mmseg/model.pth", image, tmp_path / "mask.pt"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    subprocess.run([sys.executable, "-c", SEGMENT, *files], env=environment, check=True)
    expected = read_mask(MMSEG / "predictions" / image.name)
    assert_same_masks(torch.load(tmp_path / "mask.pt"), expected)


def test_an_exported_drn_is_a_checkpoint(tmp_path):
    data = "dataset=city2foggy", "dataset.task=segmentation"
    model = "architecture=mmseg", f"architecture.model.config={MMSEG}/mmseg/config.py"
    run(tmp_path, *data, *model, f"checkpoint={MMSEG}/mmseg/model.pth", "method=source")
    assert_same_predictions(tmp_path, MMSEG)
