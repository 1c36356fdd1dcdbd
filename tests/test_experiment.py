import json

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import load_file

from tests.helpers import ARCHITECTURES, BACKENDS, QUICK, TINY, changed, compose
from tta.config.instantiate import checked, prepare
from tta.data.benchmarks.driving import city2foggy
from tta.data.images import Images, Resolution
from tta.engine.train import Recipe
from tta.evaluation.records.result import summary
from tta.runs import experiment
from tta.tasks.detection.average_precision import coco_records
from tta.utils.errors import InputError

UNCHECKED = "guard=off", "method.alignment.ramp=null", "method.relighting.ramp=null"


def predictions(folder):
    files = [*folder.glob("predictions.*"), *folder.glob("predictions/*.png")]
    return {path.name: path.read_bytes() for path in files}


@pytest.mark.parametrize("architecture", TINY)
def test_saved_weights_reproduce_the_reported_score(run, architecture):
    first, folder = run("method=test", "method.judged=false", *UNCHECKED, architecture=architecture)
    assert sum(map(len, predictions(folder).values())) > 200  # Bytes: something was predicted.
    checkpoint = f"checkpoint={folder / 'adapted.safetensors'}"
    second, again = run("method=source", checkpoint, architecture=architecture)
    assert second["source"] == first["adapted"]
    assert predictions(again) == predictions(folder)
    assert changed(load_file(first["source_model"]), load_file(folder / "adapted.safetensors"))


def test_a_checkpoint_refuses_options_that_it_was_not_trained_with(run):
    _, folder = run("method=source")
    anchors = "architecture.model.anchor_sizes=[[1,2],[3,4],[5,6]]"
    with pytest.raises(InputError, match=r"trained with architecture.model.anchor_sizes=\[\[12"):
        run(f"checkpoint={folder}", anchors)


@pytest.mark.parametrize("architecture", TINY)
def test_a_diverging_run_ends_with_finite_weights_and_a_warning(run, architecture):
    result, folder = run(
        "method=finetune", "method.lr=1e30", "batch_size=2", architecture=architecture
    )
    assert "not finite" in result["warnings"][0]
    assert all(w.isfinite().all() for w in load_file(folder / "adapted.safetensors").values())


def test_a_seed_repeats_with_or_without_logging(run):
    logged = [option for option in QUICK if option != "logger=none"]
    runs = [
        run("seed=1", *UNCHECKED),
        run("seed=1", *UNCHECKED, "logger.images=true", quick=logged),
    ]
    runs.append(run("seed=2", *UNCHECKED))
    first, repeat, other = (load_file(folder / "adapted.safetensors") for _, folder in runs)
    assert not changed(first, repeat)
    assert changed(first, other)
    assert predictions(runs[0][1]) == predictions(runs[1][1])
    assert list(runs[1][1].glob("wandb/*/files/media/images/before_after*.png"))


def test_the_run_folder_and_plain_pycocotools(run, streets_root):
    _, folder = run("method=norm", "budget=4", "architecture.training.epochs=40")
    result = json.loads((folder / "result.json").read_text())
    expected = {
        "format": 1,
        "status": "completed",
        "budget": 4,
        "metric": "ap50",
        "generated": True,
    }
    assert {key: result[key] for key in expected} == expected
    assert result["seconds"].keys() == {"adapt", "score", "total"}
    split = json.loads((folder / "split.json").read_text())
    assert [len(split[part]) for part in ("adapt", "scored")] == [4, 3]
    assert all((streets_root / "leftImg8bit_foggy" / name).is_file() for name in split["adapt"])

    benchmark = city2foggy(streets_root, False, streets_root, "detection", 0.02)
    scored, ids, truth = Images(benchmark.scored, Resolution(64)), benchmark.category_ids, COCO()
    boxes = [box for n in range(3) for box in coco_records(scored.label(n), (256, 128), n + 1, ids)]
    truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in (1, 2, 3)],
        "categories": [{"id": n} for n in ids],
        "annotations": [b | {"id": n, "area": 1, "iscrowd": 0} for n, b in enumerate(boxes, 1)],
    }
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(str(folder / "predictions.json")), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert result["adapted"]["ap50"] > 0
    assert [result["adapted"][k] for k in ("ap", "ap50")] == pytest.approx(100 * scorer.stats[:2])


def test_masks_are_saved_at_the_original_size(run):
    _, folder = run("method=norm", architecture="drn")
    assert [Image.open(path).size for path in folder.glob("predictions/*")] == [(256, 128)] * 3


def test_a_finished_run_is_never_overwritten(run):
    _, folder = run("method=source")
    before = (folder / "result.json").read_text()
    with pytest.raises(InputError, match="already holds a finished run"):
        experiment.run(compose(*QUICK), folder)
    assert (folder / "result.json").read_text() == before


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget=7", "more than the 6 images"),
        ("budget=0", "budget=0 is not valid"),
        ("budget=true", "budget=True is not valid"),
        ("split=val", "'test' or 'dev'"),
        ("image_size=[1,2,3]", "image_size="),
        ("device=cuda:99", "no such GPU|without CUDA"),
        ("device=mps", "no Apple GPU"),
        ("dataset.fog=0.5", "0.005, 0.01, 0.02"),
        ("method.student.lr=-1", "method.student.lr=-1 is not valid"),
        ("method.ablation=no_stage", "'no_stage1'"),
        ("+method.anneall=true", "Did you mean anneal"),
        ("+method.student.rate=1", "method.student.rate"),
        ("architecture.training.epochs=0", "architecture.training.epochs=0"),
        ("checkpoint=''", "checkpoint= is not valid"),
        ("architecture=drn", "is a detection task"),
        ("checkpoint=weights/best.pth", "There is no file"),
    ],
)
def test_bad_options_are_refused_before_training(run, tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        run(override, f"cache_dir={tmp_path}")
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize(
    "name", [name for name in ARCHITECTURES if not name.startswith((*BACKENDS, "transformers"))]
)
def test_every_architecture_builds(name):
    config = compose(f"architecture={name}")["architecture"]
    model = prepare(config["model"], "")(classes=["a", "b"], initialise=False)
    assert (config["name"], model.family, model.task) == (name, config["family"], config["task"])
    for part in checked(Recipe, config["training"], "").lr_factors or {}:
        assert any(part in key for key, _ in model.network.named_parameters())


@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_real_camvid_runs(run, real_data, task):
    architecture = "faster_rcnn" if task == "boxes" else "drn"
    quick = [f"dataset=camvid_{task}", f"data_root={real_data}", "budget=4", *QUICK[2:]]
    result, _ = run(architecture=architecture, quick=quick)
    assert (result["scored_images"], result["generated"]) == (62, False)


def test_pretrained_detr_finds_the_vehicles_of_real_dawn(real_data, tmp_path):
    quick = ["dataset=coco2dawn", f"data_root={real_data}", "logger=none"]
    config = compose(*quick, "method=source", "split=dev")
    assert experiment.run(config, tmp_path)["source"]["ap50_per_class"]["car"] > 45


def test_a_paper_s_benchmark_prints_the_published_source_scores(run, streets_root):
    def printed(*options):
        data = "dataset=city2foggy", f"data_root={streets_root}", "method=source"
        return summary(*run(*data, *options, quick=QUICK[2:]))

    assert "published" not in printed()
    (streets_root / "GENERATED.json").unlink()
    assert "AP50 (published for this kind of model: 18.2 to 33.3)" in printed()
    assert "published" not in printed("dataset.fog=0.01")
