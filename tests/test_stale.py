"""No cache hands back stale work, and no fault loses finished work."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import constants

from tests import networks
from tests.helpers import QUICK, TINY, class_tree, compose, save_image
from tta.config.instantiate import checked
from tta.config.schema import Settings
from tta.data.custom import custom_data
from tta.data.samples import Category
from tta.report.build import build_report
from tta.report.loggers import Logger
from tta.runs import experiment, versions
from tta.runs.plan import Plan
from tta.runs.sweep_cache import run_job
from tta.tasks.classification.writer import CsvWriter
from tta.utils import digests
from tta.utils.errors import InputError


def overwrite_in_disguise(path, content):
    """As `rsync --times` would, with a file of the same size and date."""
    old = path.stat()
    assert len(content) == old.st_size
    path.write_bytes(content)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def test_digests_follow_contents_and_unchanged_files_are_read_once(tmp_path, monkeypatch):
    paths, read = [tmp_path / "a", tmp_path / "b", tmp_path / "missing"], []
    paths[0].write_bytes(b"one")
    paths[1].write_bytes(b"two")
    file_digest = digests.file_digest
    monkeypatch.setattr(digests, "file_digest", lambda path: read.append(path) or file_digest(path))
    monkeypatch.setattr(digests, "SETTLED_NANOSECONDS", -(10**9))
    one, two, missing = digests.content_digests(paths, tmp_path / "cache")
    assert one != two and missing is None
    while paths[0].stat().st_ctime_ns <= paths[1].stat().st_ctime_ns:
        overwrite_in_disguise(paths[0], b"two")
    assert digests.content_digests(paths, tmp_path / "cache") == [two, two, None]
    assert read == [paths[0], paths[1], paths[0]]


def test_the_source_model_follows_its_images_contents_and_not_their_place(run, tmp_path):
    def source_model(folder):
        options = "dataset=class_folders", "architecture=resnet_small", *TINY["resnet"][1:]
        options += f"dataset.images={tmp_path}/target", f"dataset.source_images={tmp_path / folder}"
        return run(*options, "method=source", architecture="resnet", quick=QUICK[2:])[0][
            "source_model"
        ]

    class_tree(tmp_path, ["target"], ["cat", "dog"], 4)
    cat, dog = (save_image(tmp_path / f"source/{name}/0.bmp") for name in ("cat", "dog"))
    first = source_model("source")
    shutil.copytree(tmp_path / "source", tmp_path / "copy")
    assert source_model("copy") == first
    overwrite_in_disguise(cat, dog.read_bytes())
    assert source_model("source") != first


def test_a_damaged_cache_is_rebuilt(run, tmp_path):
    first, _ = run("method=source", f"cache_dir={tmp_path / 'cache'}")
    (model,) = tmp_path.glob("cache/models/*/source.safetensors")
    shutil.copy(model, model.with_name("snapshot.pt"))
    for path in (tmp_path / "cache").rglob("*"):
        if path.suffix in (".safetensors", ".pt", ".npz", ".json") and "streets" not in str(path):
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    again, _ = run("method=source", f"cache_dir={tmp_path / 'cache'}")
    assert again["source_digest"] == first["source_digest"]


def inputs_of(config):
    return Plan(checked(Settings, config, "")).inputs


def test_a_job_s_inputs_follow_the_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = tmp_path / "own_method_of_a_user.py"
    module.write_text("import tta\nclass Mine(tta.Method): pass\n")
    method = {"name": "mine", "_target_": "own_method_of_a_user.Mine"}
    config = compose(*QUICK) | {"method": method}
    keys = [inputs_of(config), inputs_of(config)]
    module.write_text("import tta\nclass Mine(tta.Method): rate = 2\n")
    keys.append(inputs_of(config))
    shutil.copytree(versions.PACKAGE, tmp_path / "tta", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(versions, "PACKAGE", tmp_path / "tta")
    monkeypatch.setattr(versions, "_package_digests", versions._package_digests.__wrapped__)
    (tmp_path / "tta/report/style.py").write_text("")
    assert inputs_of(config) == keys[-1]
    (tmp_path / "tta/methods/tent.py").write_text("")
    assert keys[0] == keys[1] and len({*keys, inputs_of(config)}) == 3


@pytest.mark.parametrize("option", ["checkpoint", "method.guide.name"])
def test_a_job_s_inputs_follow_a_hub_model_s_revision(tmp_path, monkeypatch, option):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    config, keys = compose(*QUICK, "method=guided", f"{option}=someone/model"), set()
    (tmp_path / "models--someone--model/refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        (snapshot := tmp_path / f"models--someone--model/snapshots/{commit}").mkdir(parents=True)
        (snapshot / "config.json").write_text("{}")
        (tmp_path / "models--someone--model/refs/main").write_text(commit)
        keys.add(inputs_of(config))
    assert len(keys) == 2


@pytest.fixture
def config(tmp_path):
    networks.vit(tmp_path / "model")
    class_tree(tmp_path, ["photos"], ["car", "bus"], 8)
    options = "dataset=class_folders", f"dataset.images={tmp_path / 'photos'}", "logger=none"
    options += "architecture=transformers_classifier", f"checkpoint={tmp_path / 'model'}"
    return compose(*options, "method=tent", "protocol=budget")


def test_a_second_run_cannot_enter_a_folder_that_is_in_use(config, tmp_path, monkeypatch):
    def start_another(*arguments):
        monkeypatch.undo()
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="Another run is"):
            pool.submit(experiment.run, config | {"seed": 1}, tmp_path / "run").result()
        refusals.append(True)

    refusals = []
    monkeypatch.setattr(Logger, "start", start_another)
    experiment.run(config, tmp_path / "run")
    assert refusals and json.loads((tmp_path / "run/result.json").read_text())["seed"] == 0


def test_repeating_a_command_finishes_it_and_another_spares_its_weights(
    config, tmp_path, monkeypatch
):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    whole, folder = experiment.run(config, tmp_path / "whole"), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CsvWriter, "add", interrupt)
        experiment.run(config, folder)
    (folder / ".12-0123abcd.json").touch()
    with pytest.raises(InputError, match="weights of an unfinished run with other options"):
        experiment.run(config | {"seed": 1}, folder)
    assert experiment.run(config, folder)["adapted"] == whole["adapted"]
    for path in (tmp_path / "whole").rglob("*.safetensors"):
        again = folder / path.relative_to(tmp_path / "whole")
        assert again.read_bytes() == path.read_bytes()
        assert again.stat().st_mode == (folder / "result.json").stat().st_mode
    assert not list(folder.glob(".12-*"))


def test_another_tool_s_result_is_not_written_over(config, tmp_path):
    for content in ("[1]", '{"images": []}'):
        (tmp_path / "result.json").write_text(content)
        with pytest.raises(InputError, match=r"result\.json"):
            experiment.run(config, tmp_path)
        assert (tmp_path / "result.json").read_text() == content


@pytest.mark.parametrize("name", ["result.json", "config.json", "details.json"])
def test_an_empty_record_stops_neither_the_report_nor_the_sweep(config, tmp_path, name):
    sweep = tmp_path / "sweep"
    first, _ = (run_job(config | {"seed": n}, sweep / f"job{n}", sweep) for n in (0, 1))
    (sweep / "job0" / name).write_text("")
    page = build_report(sweep, tmp_path / "report").read_text()
    assert (f"{name} cannot be read" in page) == (name != "details.json")
    assert run_job(config, sweep / "job0", sweep)["adapted"] == first["adapted"]
    assert (sweep / "job0/.earlier-1/adapted.safetensors").exists() == (name == "result.json")


def test_the_shared_source_scores_follow_the_checkpoint_s_class_names(config, tmp_path):
    networks.constant_classifier(model := tmp_path / "constant", ["car", "bus"], [1.0, 0.0])
    config |= {"checkpoint": str(model), "method": compose("method=source")["method"]}
    first = run_job(config, tmp_path / "sweep/job", tmp_path / "sweep")
    settings = json.loads((model / "config.json").read_text())
    settings["id2label"] = {"0": "bus", "1": "car"}
    (model / "config.json").write_text(json.dumps(settings))
    second = run_job(config, tmp_path / "sweep/job", tmp_path / "sweep")
    assert first["source"] != second["source"] == second["adapted"]


def flipped_folders(with_source, images: Path, flip: bool):
    benchmark = custom_data(True, "class_folders", images, None, None, None, images, None, 0)
    source = [replace(s, label=Category(s.label.index ^ flip)) for s in benchmark.source]
    return replace(benchmark, source=source, scored=[replace(s, scene=images) for s in source])


def test_the_source_model_follows_the_options_of_a_user_s_dataset(tmp_path):
    class_tree(tmp_path, ["images"], ["cat", "dog"], 4)
    config, models = compose(*TINY["resnet"], *QUICK[2:], "method=source"), set()
    for flip in (False, True):
        dataset = {"name": "mine", "task": "classification", "images": str(tmp_path / "images")}
        dataset |= {"_target_": f"{__name__}.flipped_folders", "flip": flip}
        result = experiment.run(config | {"dataset": dataset}, tmp_path / f"run-{flip}")
        models.add(result["source_model"])
    assert len(models) == 2
