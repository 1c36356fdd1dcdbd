"""Sweeps through a real shell: resuming, sharing, launchers, searches and torchrun."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import QUICK, REPOSITORY, TINY, command, compose, save_image, shell
from tta.cli.sweep import jobs_of
from tta.config.instantiate import checked
from tta.config.jobs import job_name
from tta.config.schema import Settings
from tta.models.io.checkpoints import read_checkpoint
from tta.runs.plan import Plan
from tta.runs.sweep_cache import run_job
from tta.utils.errors import InputError

JOBS = ["method=tent,test", "seed=0,1", "budget=4", "epoch_share=0.1", *QUICK]


def outcomes(folder):
    """Each job's scores and the bytes of its weights, by method and seed."""
    found = {}
    for path in folder.glob("**/result.json"):
        result = json.loads(path.read_text())
        assert result["status"] == "completed"
        files = [
            path.with_name(name).read_bytes()
            for name in ("adapted.safetensors", "predictions.json")
        ]
        found[result["method"], result["seed"]] = result["source"], result["adapted"], files
    return found


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    process = shell(folder, "-m", *JOBS)
    assert process.returncode == 0 and " ± " in process.stdout
    return outcomes(folder)


def test_a_sweep_that_is_killed_three_times_ends_as_an_uninterrupted_one(reference, tmp_path):
    """In source training, within a job, and as a job writes its files."""
    cache = f"cache_dir={tmp_path / 'cache'}"
    for pattern, count in [
        ("cache/models/*/lock", 1),
        ("outputs/*/*/split.json", 2),
        ("outputs/*/*/predictions.json", 3),
    ]:
        process = subprocess.Popen(
            command("-m", *JOBS, cache), cwd=tmp_path, stdout=subprocess.DEVNULL
        )
        while len(list(tmp_path.glob(pattern))) < count:
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    last = shell(tmp_path, "-m", *JOBS, cache)
    assert last.returncode == 0 and last.stdout.count("Already finished") >= 2
    assert outcomes(tmp_path) == reference


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_gives_the_same_results_and_trains_once(reference, tmp_path, launcher):
    jobs = ["method=test", *JOBS[1:], f"cache_dir={tmp_path / 'cache'}"]
    assert shell(tmp_path, f"launcher={launcher}", *jobs).returncode == 0
    assert outcomes(tmp_path) == {key: value for key, value in reference.items() if "test" in key}
    logs = "".join(path.read_text() for path in tmp_path.glob("outputs/*/test-*/run.log"))
    assert logs.count("Training the source model") == 1
    assert len(list(tmp_path.glob("outputs/*/.shared/*.json"))) == 1


def test_the_last_job_equals_the_same_run_alone(reference, tmp_path):
    assert shell(tmp_path, "method=test", "seed=1", *JOBS[2:]).returncode == 0
    assert outcomes(tmp_path) == {("test", 1): reference["test", 1]}


def test_a_job_runs_again_when_its_data_or_checkpoint_changes(run, streets_root, tmp_path):
    weights = run("method=norm")[1] / "adapted.safetensors"
    options = "dataset=city2foggy", f"data_root={streets_root}", "architecture=faster_rcnn_tiny"
    config = compose(*options, "method=source", f"checkpoint={weights}", *QUICK[2:])
    folder = tmp_path / "sweep/job"
    first = run_job(config, folder, folder.parent)
    assert run_job(config, folder, folder.parent)["seconds"] == first["seconds"]
    save_image(next(streets_root.glob("leftImg8bit_foggy/val/*/*0.02.png")), size=(256, 128))
    second = run_job(config, folder, folder.parent)
    assert second["source"] == second["adapted"] and second["inputs"] != first["inputs"]
    weights.write_bytes((run("method=tent", "budget=2")[1] / weights.name).read_bytes())
    assert run_job(config, folder, folder.parent)["source_digest"] != first["source_digest"]
    assert len(list(folder.glob(".earlier-*/adapted.safetensors"))) == 2


def test_a_corrected_class_file_changes_a_jobs_inputs(tmp_path):
    save_image(tmp_path / "a.jpg")
    (tmp_path / "a.txt").write_text("0 .5 .5 .2 .2")
    config = compose(
        "dataset=yolo", f"dataset.images={tmp_path}", "checkpoint=a/b", "method=source"
    )
    keys = set()
    for names in ("car\nbus", "bus\ncar"):
        (tmp_path / "classes.txt").write_text(names)
        keys.add(Plan(checked(Settings, config, "")).inputs)
    assert len(keys) == 2


def test_jobs_share_decoded_images_and_a_streams_source_scores(tmp_path):
    options = "corruption=gaussian_noise", "protocol=online", "batch_size=2", *QUICK
    configs = [compose(f"method={method}", *options) for method in ("norm", "source")]
    first = run_job(configs[0], tmp_path / "a", tmp_path)
    stored = {
        path: path.stat().st_mtime_ns for path in tmp_path.glob(".shared/**/*") if path.is_file()
    }
    second = run_job(configs[1], tmp_path / "b", tmp_path)
    assert len(stored) == 3 + 1 and stored == {path: path.stat().st_mtime_ns for path in stored}
    assert first["source"] == second["source"] == second["adapted"]
    assert all(point["source"] == point["adapted"] for point in second["timeline"])


def test_the_papers_budgets_and_a_whole_pool_that_ignores_them():
    jobs = jobs_of(["budgets=paper", "method=test,htcn"])
    assert [job["budget"] for job in jobs if job["method"]["name"] == "test"] == [64, 128, 256, 512]
    assert len(set(map(job_name, jobs))) == 4 + 1


def test_a_search_scores_on_dev_and_is_marked(run, tmp_path):
    search = "search=optuna", "method=tent", "method.lr=tag(log,interval(1e-4,1e-1))"
    process = shell(tmp_path, *search, "hydra.sweeper.n_trials=2", *QUICK)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("**/result.json")]
    assert process.returncode == 0 and "chosen with target labels" in process.stdout
    assert [(r["split"], r["chosen_with_target_labels"]) for r in results] == [("dev", True)] * 2
    with pytest.raises(InputError, match="needs split=dev"):
        run("tuning=true")


def test_two_torchrun_processes_train_the_model_that_one_would(run, tmp_path):
    """With frozen statistics and no random views, only the summing differs."""
    recipe = [
        "batch_size=4",  # The last batch leaves one process without an image.
        "images_per_pass=1",
        "batch_statistics=false",
        "optimizer=sgd",
        "scales=[1,1]",
        "crop=null",
    ]
    options = [f"++architecture.training.{option}" for option in (*recipe, "epochs=2", "lr=0.1")]
    options += [
        "method=source",
        "precision=fp32",
        "dataset=class_folders",
        "architecture=resnet_small",
        "logger=none",
    ]
    for number in range(5):
        half = torch.randint(256, (32, 16, 3), generator=torch.Generator().manual_seed(number))
        pixels = torch.cat([half, half.flip(1)], 1).byte().numpy()  # Flips change nothing.
        for part in ("source_images", "images"):
            save_image(tmp_path / f"{part}/{number % 2}/{number}.png", pixels)
    options += [f"dataset.{part}={tmp_path / part}" for part in ("source_images", "images")]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", REPOSITORY / "run.py"]
    options += ["image_size=32", *TINY["resnet"][1:]]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, *options, "cache_dir=two"], cwd=tmp_path, env=environment, check=True)
    (together,) = map(load_file, tmp_path.glob("two/models/*/source.safetensors"))
    assert len(list(tmp_path.glob("outputs/*/*"))) == 1

    def alone(*more):
        return load_file(run(*options, *more, architecture="resnet", quick=[])[0]["source_model"])

    torch.testing.assert_close(together, alone(), atol=1e-4, rtol=1e-3)
    assert (
        together["head.bias"] - alone("++architecture.training.lr=1e-9")["head.bias"]
    ).abs().max() > 5e-4


def test_an_awkward_path_works_in_a_sweep(run, tmp_path):
    weights = read_checkpoint(run("method=source")[1] / "adapted.safetensors").weights
    torch.save(weights, tmp_path / "epoch=3.ckpt")
    process = shell(tmp_path, "-m", "checkpoint=epoch=3.ckpt", "method=source", "seed=0,1", *QUICK)
    assert process.returncode == 0 and len(outcomes(tmp_path / "outputs")) == 2
