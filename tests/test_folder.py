"""Runs on a folder without labels, and the faults that may meet any run."""

import csv
import json
import resource
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import tta
from tests import networks
from tests.helpers import (
    changed,
    command,
    compose,
    one_epoch,
    save_image,
    shell,
    tiny_model,
    weights,
)
from tta.data.unlabelled import unlabelled_samples
from tta.evaluation.records.result import summary
from tta.runs import experiment
from tta.utils.credentials import scrubbed

KEY = "0123456789abcdef0123456789abcdef01234567"
TRAINING = [("method=test", "method.judged=false"), ("method=pstarc",)]


@pytest.fixture
def photos(tmp_path):
    for number in range(6):
        save_image(tmp_path / f"photos/{'sub/' * (number % 2)}{number}.png", size=(101, 67))
    return tmp_path / "photos"


def options(photos, architecture, checkpoint):
    given = [f"dataset.images={photos}", f"architecture={architecture}", f"checkpoint={checkpoint}"]
    given.append("method=test")
    return ["dataset=folder", *given, "logger=none", "precision=fp32", "device=cpu", "budget=4"]


def run(folder, *overrides):
    config = compose(*overrides)
    config["method"] = one_epoch(config["method"])
    return experiment.run(config, folder)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_plain_transformers_reproduces_a_detector(photos, tmp_path):
    source, out = networks.detr(tmp_path / "model"), tmp_path / "run"
    given = *options(photos, "detr", tmp_path / "model"), "image_size=64", "guard=off"
    result = run(out, *given)
    assert (result["metric"], result["budget"], result["scored_images"]) == (None, 4, 6)
    assert "6 images, with no labels" in summary(result, out)
    assert Image.open(out / "before_after.png").width < 3 * 512

    model = transformers.AutoModelForObjectDetection.from_pretrained(out / "transformers")
    processor = transformers.AutoImageProcessor.from_pretrained(out / "transformers")
    assert changed(weights(source), weights(model))
    output = model(**processor(Image.open(photos / "sub/1.png"), return_tensors="pt"))
    (own,) = processor.post_process_object_detection(output, 0, [(67, 101)])
    records = json.loads((out / "predictions.json").read_text())
    found = [record for record in records if record["file_name"] == "sub/1.png"]
    assert [record["category_id"] for record in found] == own["labels"].tolist()
    assert [record["score"] for record in found] == pytest.approx(own["scores"].tolist(), abs=1e-4)

    for number, checkpoint in enumerate([out, out / "transformers"]):
        again = tmp_path / f"again{number}"
        run(again, *given, f"checkpoint={checkpoint}", "method=source")
        assert json.loads((again / "predictions.json").read_text()) == records


@pytest.mark.parametrize("method", TRAINING)
@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_classifier_loads_again_with_its_library_s_call(photos, tmp_path, library, method):
    make, architecture = networks.timm_resnet, "timm"
    if library == "transformers":
        make, architecture = networks.vit, "transformers_classifier"
    source, out = make(tmp_path / "model"), tmp_path / "run"
    given = *options(photos, architecture, tmp_path / "model"), "budget=null", "guard=off"
    run(out, *given, *method)
    assert len(read_csv(out / "predictions.csv")) == 6
    run(tmp_path / "again", *given, f"checkpoint={out}", "method=source")
    first, picture = read_csv(tmp_path / "again/predictions.csv")[0], Image.open(photos / "0.png")
    if library == "timm":
        model = timm.create_model(f"local-dir:{out / 'timm'}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        logits = model(transform(picture)[None])
    else:
        model = transformers.AutoModelForImageClassification.from_pretrained(out / library)
        processor = transformers.AutoImageProcessor.from_pretrained(out / library)
        logits = model(**processor(picture, return_tensors="pt")).logits
    assert changed(weights(source), weights(model))
    assert float(first["confidence"]) == pytest.approx(logits.softmax(1).max().item(), abs=1e-3)


def test_plain_transformers_reproduces_a_segmenter(photos, tmp_path):
    networks.segformer(tmp_path / "model")
    given = options(photos, "transformers_segmenter", tmp_path / "model")
    run(out := tmp_path / "run", *given, "image_size=[96,64]", "guard=off")
    model = transformers.AutoModelForSemanticSegmentation.from_pretrained(out / "transformers")
    processor = transformers.AutoImageProcessor.from_pretrained(out / "transformers")
    output = model(**processor(Image.open(photos / "0.png"), return_tensors="pt"))
    (mask,) = processor.post_process_semantic_segmentation(output, [(67, 101)])
    ours = torch.tensor(list(Image.open(out / "predictions/0.png").tobytes())).view(67, 101)
    assert len(mask.unique()) > 1 and (ours == mask).float().mean() > 0.995


@pytest.mark.parametrize("name", ["epoch=3.ckpt", "model.safetensors"])
def test_a_state_dict_comes_back_in_its_own_layout(photos, tmp_path, name):
    state = {
        f"module.{k}": v.contiguous() for k, v in tiny_model("drn").network.state_dict().items()
    }
    if name.endswith("ckpt"):
        torch.save(
            {"epoch": 3, "state_dict": state, "optimizer": {0: torch.ones(2)}}, tmp_path / name
        )
    else:
        save_file(state, tmp_path / name)
    before, given = (
        (tmp_path / name).read_bytes(),
        options(photos, "drn_tiny", f"'{tmp_path / name}'"),
    )
    run(out := tmp_path / "run", *given, "checkpoint_classes=[a,b,c]", "guard=off", "image_size=64")
    assert (tmp_path / name).read_bytes() == before
    if name.endswith("ckpt"):
        written = torch.load(out / "weights" / name, weights_only=True)
        assert written.keys() == {"epoch", "state_dict"}
    written = written["state_dict"] if name.endswith("ckpt") else load_file(out / "weights" / name)
    ours = {f"module.{key}": value for key, value in load_file(out / "adapted.safetensors").items()}
    assert written.keys() == state.keys() and changed(state, written) and not changed(written, ours)


@pytest.mark.parametrize("method", TRAINING)
def test_a_broken_file_is_skipped_and_named(photos, tmp_path, method):
    networks.vit(tmp_path / "model")
    (photos / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    given = *options(photos, "transformers_classifier", tmp_path / "model"), "budget=null"
    result = run(tmp_path / "run", *given, *method, "batch_size=1")
    assert list(result["skipped"]) == ["cut.jpg"] and "cut.jpg" in result["warnings"][-1]
    assert len(read_csv(tmp_path / "run/predictions.csv")) == 6
    assert result["guard"]["mode"] == "enforce"


def test_earlier_runs_inside_the_folder_are_not_taken_for_images(photos, tmp_path):
    networks.segformer(tmp_path / "model")
    save_image(photos / "predictions/own.png")
    before, given = (
        unlabelled_samples(photos, ""),
        options(photos, "transformers_segmenter", tmp_path / "model"),
    )
    run(photos / "outputs/run", *given, "method=source")
    assert unlabelled_samples(photos, "") == before and len(before[0]) == 7


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("checkpoint=null", "needs a checkpoint"),
        ("method=finetune", "needs labels"),
        ("split=dev", "needs labels"),
        ("method=eata", "has no source images"),
        ("dataset.images=null", "Set dataset.images"),
        ("architecture=timm", "architecture=transformers_classifier"),
        ("architecture=detr", "no model for detection"),
    ],
)
def test_what_cannot_work_is_refused(photos, tmp_path, override, message):
    networks.vit(tmp_path / "model")
    given = options(photos, "transformers_classifier", tmp_path / "model")
    with pytest.raises(tta.InputError, match=message):
        run(tmp_path / "run", *given, override)


def test_a_run_never_writes_over_its_checkpoint_or_a_stranger_s_files(photos, tmp_path):
    networks.vit(model := tmp_path / "model")
    networks.vit(other := tmp_path / "other")
    given = options(photos, "transformers_classifier", model)
    before = {path: path.read_bytes() for path in [*model.iterdir(), *other.iterdir()]}
    with pytest.raises(tta.InputError, match="holds the checkpoint"):
        run(model, *given)
    with pytest.raises(tta.InputError, match=r"already holds config\.json"):
        run(other, *given)
    assert {path: path.read_bytes() for path in [*model.iterdir(), *other.iterdir()]} == before


def test_a_full_disk_leaves_no_half_file(photos, tmp_path):
    networks.detr(tmp_path / "model")
    given = *options(photos, "detr", tmp_path / "model"), "image_size=64", "method=source"
    done = subprocess.run(
        command(*given, f"hydra.run.dir={tmp_path / 'run'}"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert "Cannot write" in done.stderr and "Traceback" not in done.stderr
    left = {path.name for path in (tmp_path / "run").iterdir()} - {".lock"}
    assert left == {"config.json", "result.json", "split.json", "run.log"}
    assert json.loads((tmp_path / "run/result.json").read_text())["status"] == "failed"


class Greedy(tta.Method):
    def fit(self, images, **resources):
        yield {"size": len(torch.empty(2**60, dtype=torch.uint8))}


def test_running_out_of_memory_names_the_options(photos, tmp_path):
    with pytest.raises(tta.InputError, match="Lower batch_size, image_size or budget"):
        tta.adapt(networks.vit(tmp_path / "model"), photos, Greedy)
    config = compose(*options(photos, "transformers_classifier", tmp_path / "model"))
    with pytest.raises(tta.InputError, match="Out of memory"):
        experiment.run(
            config | {"method": {"name": "a", "_target_": f"{__name__}.Greedy"}}, tmp_path / "run"
        )


def test_a_refusing_wandb_server_fails_no_run_and_the_key_is_saved_nowhere(photos, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(401)

    networks.vit(tmp_path / "model")
    given = *options(photos, "transformers_classifier", tmp_path / "model"), "logger=wandb"
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": KEY,
        }
        done = shell(tmp_path, *given, "hydra.run.dir=run", WANDB_MODE="online", **environment)
        server.shutdown()
    assert done.returncode == 0 and "W&B failed" in done.stdout + done.stderr
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    "override", [f"+logger.api_key={KEY}", f"checkpoint=https://me:{KEY}@localhost/a"]
)
def test_a_credential_on_the_command_line_is_refused_before_anything_is_written(tmp_path, override):
    done = shell(tmp_path, "-m", override)
    assert "holds a credential" in done.stderr and KEY not in done.stderr
    assert not list(tmp_path.iterdir())


def test_credentials_in_a_config_are_hidden(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", KEY)
    config = {
        "a": [f"x{KEY}"],
        "api_key": "b",
        "url": "https://u:p@host/c",
        "checkpoint_key": "ema",
    }
    assert scrubbed(config) == {
        "a": ["x[hidden]"],
        "api_key": "[hidden]",
        "url": "https://[hidden]@host/c",
        "checkpoint_key": "ema",
    }


def test_a_classifier_gets_auto_by_default_and_keeps_to_the_given_classes(photos, tmp_path):
    source = networks.vit(tmp_path / "model")
    for number in range(6, 10):
        save_image(photos / f"{number}.png")
    given = *options(photos, "transformers_classifier", tmp_path / "model"), "method=source"
    run(tmp_path / "before", *given)
    usual = read_csv(tmp_path / "before/predictions.csv")[0]["prediction"]
    kept = [name for name in source.config.id2label.values() if name != usual]
    given = [option for option in given if not option.startswith("method=")]
    arguments = [*given, "budget=10", "method.guide.name=null", "method.encoder=null"]
    arguments += [f"dataset.classes=[{','.join(kept)}]", f"hydra.run.dir={tmp_path / 'run'}"]
    done = shell(tmp_path, *arguments)
    assert "auto on folder" in done.stdout and "Next: " in done.stdout, done.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert "smoothing" in result["candidates"] and result["estimated_gain"] is None
    assert {row["prediction"] for row in read_csv(tmp_path / "run/predictions.csv")} <= set(kept)
