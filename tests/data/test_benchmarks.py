"""Each of the TeST paper's benchmarks, on a small tree in its real layout."""

import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file

from tests.data.layouts import LAYOUTS, SIZE, stripes, write
from tests.helpers import changed, load, save_image
from tta.data.images import read_label
from tta.data.samples import IGNORE, Boxes
from tta.evaluation.evaluator import headline_metric
from tta.tasks import task_named
from tta.tasks.segmentation.metric import MeanIoU, confusion
from tta.utils.errors import InputError

CLUSTERS = "dataset=coco_clusters dataset.clusters=2 dataset.encoder=resnet18.a1_in1k"
DETECTION = [
    *(f"dataset=city2foggy dataset.fog={fog}" for fog in (0.005, 0.01, 0.02)),
    *(f"dataset=city2bdd dataset.release={release}" for release in (2018, "det_20")),
    *(f"dataset={name}" for name in ("city2kitti", "sim10k2city", "city2city")),
    "dataset=coco checkpoint=null",
    CLUSTERS,
]
SEGMENTATION = [f"dataset={name}" for name in ("gta2city", "synthia2city", "city2acdc")]
QUICK = ["image_size=[128,64]", "architecture.training.epochs=1", "logger=none"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("benchmarks")
    for layout in LAYOUTS:
        layout(root)
    return root


def boxes_of(sample, classes, size):
    boxes = read_label(sample)
    columns = boxes.labels.tolist(), boxes.pixels(size).tolist(), boxes.crowd.tolist()
    return [(classes[i], [round(x, 1) for x in box], c) for i, box, c in zip(*columns, strict=True)]


@pytest.mark.parametrize(
    ("options", "architecture"),
    [(o, a) for o in DETECTION for a in ("faster_rcnn", "deformable_detr")]
    + [(options, "drn") for options in SEGMENTATION],
)
def test_it_runs_end_to_end(run, root, options, architecture):
    overrides = "method=test", *options.split(), f"data_root={root}"
    result, folder = run(*overrides, architecture=architecture, quick=QUICK)
    assert result["status"] == "completed" and 0 <= result["adapted"][result["metric"]] <= 100
    split = json.loads((folder / "split.json").read_text())
    assert split["adapt"] and not set(split["adapt"]) & set(split["scored"])
    if "dataset.fog" in options:
        assert all(name.endswith(f"beta_{result['fog']}.png") for name in split["scored"])
        assert len(split["scored"]) == 4


@pytest.mark.parametrize("options", DETECTION + SEGMENTATION)
def test_perfect_predictions_score_100(root, options):
    benchmark = load(*options.split(), f"data_root={root}")
    metric = task_named(benchmark.task).metric()
    for number, sample in enumerate(benchmark.scored):
        truth = read_label(sample)
        found = truth[~truth.crowd] if isinstance(truth, Boxes) else truth % IGNORE
        metric += metric.of(found, truth, number, SIZE, len(benchmark.classes))
    assert metric.scores(benchmark)[headline_metric(benchmark)] == pytest.approx(100)


def test_bdds_two_label_sets_name_the_same_classes(root):
    old, new = (
        load("dataset=city2bdd", f"dataset.release={release}", f"data_root={root}")
        for release in (2018, "det_20")
    )
    objects = [("car", [0, 100, 100, 300], False), ("bicycle", [400, 100, 500, 300], False)]
    regions = [("truck", [600, 100, 700, 300], True), ("car", [800, 100, 900, 300], True)]
    assert boxes_of(old.scored[0], old.classes, (1280, 720)) == objects
    assert boxes_of(new.scored[0], new.classes, (1280, 720)) == objects + regions
    assert (len(new.scored), len(read_label(new.scored[1])), len(new.classes)) == (4, 0, 7)
    with pytest.raises(InputError, match=r"Add dataset\.release"):
        load("dataset=city2bdd", f"data_root={root}")


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("100k", "100k"),
        ("bdd100k_images_100k/100k", "100k"),
        ("bdd100k_images_100k/100k", "bdd100k_labels/100k"),
        ("images/100k", "labels/100k"),
    ],
)
def test_bdd_with_a_label_file_for_each_image_reads_the_same(root, tmp_path, images, labels):
    def read(root, *options):
        benchmark = load("dataset=city2bdd", f"data_root={root}", *options, with_source=False)
        samples = [*benchmark.pool, *benchmark.scored]
        return [(s.name, boxes_of(s, benchmark.classes, (1280, 720))) for s in samples]

    own = tmp_path / "data/bdd100k"
    shutil.copytree(root / "bdd100k/images/100k", own / images)
    for part in ("train", "val"):
        frames = root / f"bdd100k/labels/bdd100k_labels_images_{part}.json"
        for frame in json.loads(frames.read_text()):
            stem, moment = frame["name"][:-4], {"objects": frame.get("labels", [])}
            clip = {"name": stem, "frames": [moment], "attributes": frame["attributes"]}
            write(own / labels / part / f"{stem}.json", json.dumps(clip))
    assert read(own.parent) == read(root, "dataset.release=2018")

    (own / labels / "val/0.json").write_text('{"name": "0", "frames": [')
    with pytest.raises(InputError, match=r"Cannot read .*0\.json"):
        read(own.parent)


def test_kittis_vans_and_dont_cares_are_ignore_regions(root):
    benchmark = load("dataset=city2kitti", f"data_root={root}")
    first = min([*benchmark.pool, *benchmark.scored], key=lambda sample: sample.name)
    assert boxes_of(first, ["car"], (124, 64)) == [
        ("car", [left + 0.5, 10, left + 20, 40], left > 0) for left in (0, 30, 60)
    ]
    assert boxes_of(benchmark.source[0], ["car"], SIZE) == [
        ("car", [64, 0, 80, 64], True),
        ("car", [16, 0, 32, 64], False),
    ]


@pytest.mark.parametrize("architecture", ["faster_rcnn", "deformable_detr"])
def test_with_one_class_shot_runs_and_clustering_is_refused_at_once(
    run, root, tmp_path, architecture
):
    options = "dataset=sim10k2city", f"data_root={root}", f"cache_dir={tmp_path}", "features=true"
    with pytest.raises(InputError, match="this model has one"):
        run("method=pstarc", *options, architecture=architecture, quick=QUICK)
    assert not (tmp_path / "models").exists()
    result, folder = run("method=shot", *options, architecture=architecture, quick=QUICK)
    moved = changed(load_file(result["source_model"]), load_file(folder / "adapted.safetensors"))
    assert any("conv" in name for name in moved)


def test_sim10k_keeps_cars_and_clips_zeros(root):
    source = load("dataset=sim10k2city", f"data_root={root}").source
    assert boxes_of(source[2], ["car"], SIZE) == [("car", [0, 10, 50, 40], False)]


@pytest.mark.parametrize(
    ("name", "expected"), [("gta2city", [0, 13, IGNORE, 18]), ("synthia2city", [0, 13, IGNORE, 3])]
)
def test_synthetic_masks_decode_exactly(root, name, expected):
    for sample in load(f"dataset={name}", f"data_root={root}").source:
        assert read_label(sample).equal(torch.from_numpy(stripes(expected)))


def test_synthias_means_are_over_16_and_13_classes(root):
    """Road has an IoU of 2/4, wall 1, terrain 1/2, car 0, and no other class appears."""
    truth, found = torch.tensor([0, 0, 0, 3, 9, 9]), torch.tensor([0, 0, 13, 3, 9, 0])
    benchmark = load("dataset=synthia2city", f"data_root={root}")
    scores = MeanIoU(confusion(truth, found, 19)).scores(benchmark)
    assert [scores[key] for key in ("miou", "miou16", "miou13")] == [50, 50, 25]
    assert [len(names) for names in benchmark.facts["class_subsets"].values()] == [16, 16, 13]


def test_acdc_is_a_continual_stream_of_four_conditions(run, root):
    options = "method=cotta", "protocol=continual", "dataset=city2acdc", f"data_root={root}"
    result, _ = run(*options, architecture="drn", quick=QUICK)
    assert list(result["adapted"]["per_domain"]) == ["fog", "night", "rain", "snow"]


def test_clusters_are_stored_and_missing_classes_reported(run, root):
    options = "method=source", *CLUSTERS.split(), f"data_root={root}"
    result, folder = run(*options, quick=QUICK)
    assert result["missing_classes"] == {"source": ["bus"], "target": ["car"]}
    stored = json.loads((folder / "clusters.json").read_text())
    assert list(stored["images"].values()) == [1] * 4 + [0] * 6
    stored["images"] = {name: 1 - cluster for name, cluster in stored["images"].items()}
    (folder / "clusters.json").write_text(json.dumps(stored))
    swapped, _ = run(*options, f"dataset.assignment={folder / 'clusters.json'}", quick=QUICK)
    assert swapped["missing_classes"] == {"source": ["car"], "target": ["bus"]}


def test_derived_boxes_are_cached_until_a_mask_changes(root, tmp_path):
    shutil.copytree(root / "cityscapes", tmp_path / "cityscapes")

    def count():
        options = "dataset=city2city", f"data_root={tmp_path}", f"cache_dir={tmp_path}"
        return len(read_label(load(*options).scored[0]))

    assert count() == 4
    (index,) = tmp_path.glob("indexes/*")
    os.utime(index, (0, 0))
    assert (count(), index.stat().st_mtime) == (4, 0)
    save_image(min(tmp_path.glob("*/gtFine/val/*/*instanceIds.png")), stripes([26001, 7], "uint16"))
    assert count() == 1
