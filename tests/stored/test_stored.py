"""What users stored with a release opens whole. `make.py` tells how each file was written."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import REPOSITORY
from tests.stored import streams
from tests.stored.archives import (
    assert_checkpoint_opens_whole,
    assert_same_detections,
    assert_same_masks,
    detection_row,
    read_csv,
    read_json,
    run,
    unpack,
)

CHECKPOINTS = {
    "0.1.0": ["drn", "faster_rcnn", "detr"],
    "0.3.0": [
        *("drn", "faster_rcnn", "detr", "resnet"),
        *("ttt", "strong_weak", "htcn"),  # With an attached module.
        *("timm", "transformers"),
    ],
}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    return {name: unpack(name, tmp_path_factory.mktemp(name)) for name in CHECKPOINTS}


@pytest.fixture(autouse=True)
def in_release_folder(releases, monkeypatch):
    monkeypatch.chdir(releases["0.3.0"])


@pytest.mark.parametrize(
    ("release", "name"), [(key, name) for key, names in CHECKPOINTS.items() for name in names]
)
def test_a_checkpoint_gives_its_predictions(release, name, releases, tmp_path, monkeypatch):
    monkeypatch.chdir(releases[release])
    assert_checkpoint_opens_whole(Path("checkpoints", name), tmp_path)


def test_ttt_adapts_with_its_stored_head(tmp_path):
    overrides = read_json(Path("checkpoints/ttt/overrides.json"))
    result = run(tmp_path, *overrides, "checkpoint=checkpoints/ttt", "method=ttt")
    assert result["source"] == read_json(Path("checkpoints/ttt/result.json"))["adapted"]


def test_stored_clusters_give_the_same_split(tmp_path):
    overrides = read_json(Path("clusters/overrides.json"))
    no_encoder = "dataset.encoder=none"  # Clustering again would fail.
    run(tmp_path, *overrides, "dataset.assignment=clusters/clusters.json", no_encoder)
    for name in ("clusters.json", "split.json"):
        assert read_json(tmp_path / name) == read_json(Path("clusters", name))


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Run `tta-report` in this process, and give the folder that it wrote."""

    def report(folder):
        monkeypatch.setattr(sys, "argv", ["tta-report", str(folder), f"--out={tmp_path}/report"])
        runpy.run_path(str(REPOSITORY / "scripts/report.py"), run_name="__main__")
        return tmp_path / "report"

    return report


def numbers(table):
    return {tuple(re.findall(r"-?\d+\.\d+", " ".join(row))) for row in read_csv(table)}


@pytest.mark.parametrize("name", ["run", "sweep"])
def test_a_folder_gives_the_report_that_it_gave(name, report):
    out = report(Path("outputs", name))
    page = (out / "index.html").read_text("utf-8")
    for path in Path("reports", name).iterdir():
        assert (out / path.name).exists()
        if path.suffix == ".csv":
            assert numbers(path) <= numbers(out / path.name)
    for result in map(read_json, Path("outputs", name).rglob("result.json")):
        assert result["method"] in page
        if result["status"] == "completed":
            assert f"{result['adapted']['accuracy']:.1f}" in page


def test_a_new_run_joins_the_table_of_a_stored_sweep(report, tmp_path):
    sweep = shutil.copytree("outputs/sweep", tmp_path / "sweep")
    overrides = read_json(Path("checkpoints/resnet/overrides.json"))
    run(sweep / "new", *overrides, "checkpoint=checkpoints/resnet", "method=tent")
    tables = [{row[0] for row in read_csv(path)} for path in report(sweep).glob("*.csv")]
    assert any({"source", "tent", "norm"} <= methods for methods in tables)


@pytest.mark.parametrize("name", streams.STREAMS)
def test_a_restored_stream_goes_on_as_it_did(name):
    stored = torch.load(f"streams/{name}.pt", weights_only=True)
    resumed = streams.resume(name, stored, torch.load("streams/images.pt", weights_only=True))
    assert_same_stream(name, resumed, stored["expected"])


@pytest.fixture(scope="module")
def more_streams(tmp_path_factory):
    return unpack("0.3.0-streams", tmp_path_factory.mktemp("streams")) / "streams"


@pytest.mark.parametrize("name", streams.MORE_STREAMS)
def test_a_stream_keeps_what_it_trained_and_a_user_s_attributes(name, more_streams, tmp_path):
    """Also after it is saved again, in today's format."""
    stored = torch.load(more_streams / f"{name}.pt", weights_only=True)
    images = torch.load(more_streams / "images.pt", weights_only=True)
    stream = streams.start(name, stored["source"], stored["arguments"])
    stream.load_state_dict(stored["state"])
    torch.save(stream.state_dict(), tmp_path / "again.pt")
    assert_same_stream(name, streams.go_on(stream, images), stored["expected"])

    stored["state"] = torch.load(tmp_path / "again.pt", weights_only=True)
    assert stored["state"]["format"] == 2
    assert_same_stream(name, streams.resume(name, stored, images), stored["expected"])


def assert_same_stream(name, actual, expected):
    assert (actual["images"], actual["rollbacks"]) == (expected["images"], expected["rollbacks"])
    torch.testing.assert_close(actual["weights"], expected["weights"], atol=1e-4, rtol=1e-4)
    outputs = actual["outputs"], expected["outputs"]
    if name.split("-")[0] in streams.MORE_NETWORKS:
        torch.testing.assert_close(*outputs, atol=1e-3, rtol=0)
    elif name.startswith("segmenter"):
        assert_same_masks(*outputs)
    else:
        assert_same_detections(*map(detection_rows, outputs))


def detection_rows(outputs):
    rows = [
        detection_row(image, *detection)
        for image, output in enumerate(outputs)
        for detection in zip(output["labels"], output["boxes"], output["scores"], strict=True)
    ]
    return torch.tensor(rows)
