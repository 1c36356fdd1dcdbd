"""The command line, through a real process."""

import json
import struct

import pytest
from omegaconf import OmegaConf
from wandb.proto.wandb_internal_pb2 import Record

from tests.helpers import QUICK, shell


def wandb_records(folder):
    """Read an offline run's log, which is in LevelDB's format: 7-byte headers in 32 KiB blocks."""
    (path,) = folder.glob("wandb/offline-*/*.wandb")
    data, position, payload = path.read_bytes(), 7, b""
    while position + 7 <= len(data):
        if (left := -position % 32768) in range(1, 7):
            position += left
        _, length, kind = struct.unpack_from("<IHB", data, position)
        payload += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # A whole record, or the last part of one.
            yield Record.FromString(payload)
            payload = b""


def values(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Three jobs, of which the second fails, with no W&B credentials or mode."""
    folder = tmp_path_factory.mktemp("sweep")
    options = [option for option in QUICK if option != "logger=none"]
    options += ["method.teacher.epochs=2", "method.student.epochs=2", f"hydra.sweep.dir={folder}"]
    nobody = {"WANDB_MODE": None, "WANDB_API_KEY": None, "WANDB_IDENTITY_TOKEN_FILE": None}
    nobody |= {"NETRC": str(folder / "netrc"), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    process = shell(folder, "-m", "budget=2,99,3", *options, **nobody)
    jobs = {json.loads(p.read_text())["budget"]: p.parent for p in folder.glob("*/config.json")}
    return process, [jobs[budget] for budget in (2, 99, 3)]


def test_each_job_is_its_own_offline_wandb_run(sweep):
    runs = [next(r.run for r in wandb_records(job) if r.HasField("run")) for job in sweep[1]]
    assert len({run.run_id for run in runs}) == 3
    assert {run.run_group for run in runs} == {sweep[1][0].parent.name}
    assert [values(run.config.update)["budget"] for run in runs] == [2, 99, 3]
    assert not any(path for job in sweep[1] for path in job.glob("wandb/**/*.png"))


def test_a_failed_job_is_marked_and_the_next_one_runs(sweep):
    process, jobs = sweep
    assert process.returncode == 1
    assert "budget=6 or less" in process.stderr
    assert "Traceback" not in process.stderr
    statuses = [json.loads((job / "result.json").read_text())["status"] for job in jobs]
    assert statuses == ["completed", "failed", "completed"]
    exits = [r.exit.exit_code for job in jobs for r in wandb_records(job) if r.HasField("exit")]
    assert exits == [0, 1, 0]
    assert process.stdout.count("difference") == 2
    header = ["Method", "Uses", "Source", "n=2", "n=3", "Rolled", "back"]
    assert header in map(str.split, process.stdout.splitlines())
    assert "Runs that did not finish" in process.stdout


def test_both_stages_and_the_scores_reach_wandb(sweep):
    job = sweep[1][2]
    history = [values(r.history.item) for r in wandb_records(job) if r.HasField("history")]
    assert [point["_step"] for point in history] == list(range(len(history)))
    for stage in ("teacher", "student"):
        assert [point[f"{stage}/epoch"] for point in history if f"{stage}/epoch" in point] == [1, 2]
    result = json.loads((job / "result.json").read_text())
    assert history[-1]["adapted.ap50"] == result["adapted"]["ap50"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budgt=3", "There is no option budgt. Did you mean budget?"),
        ("methd=tent", "Did you mean method?"),
        ("method=tentt", "There is no method=tentt. Did you mean tent?"),
        ("method.student.epoch=3", "Did you mean method.student.epochs?"),
        ("dataset.fogg=0", "Did you mean dataset.fog?"),
        ("method.lr=1", "another choice, such as method=aad"),
        ("seed=1,2", "Add -m"),
        ("budget", "key=value"),
        ("dataset=city2foggy", "cityscapes/gtFine/val\nRegister at https://www.cityscapes-dataset"),
    ],
)
def test_mistakes_get_a_short_message(tmp_path, override, message):
    process = shell(tmp_path, override, "logger=none", TTA_DATA=str(tmp_path))
    assert process.returncode == 1
    assert message in process.stderr
    assert "Traceback" not in process.stderr
    assert len(process.stderr.splitlines()) < 10


@pytest.mark.parametrize("argument", ["--help", "method=tset", "budget=-1"])
def test_help_and_mistakes_do_not_wait_for_torch(tmp_path, argument):
    process = shell(tmp_path, argument, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "hydra" in imported and "torch" not in imported


@pytest.mark.parametrize("path", ["~/données (1)/epoch=3.safetensors", "my models/a.safetensors"])
def test_awkward_paths_need_no_second_quotes(tmp_path, path):
    process = shell(tmp_path, f"checkpoint={path}", "--cfg", "job")
    assert OmegaConf.create(process.stdout).checkpoint == path


def test_a_broken_backend_gives_install_advice_and_breaks_nothing_else(tmp_path):
    for library in ("detectron2", "mmseg"):
        (tmp_path / f"{library}.py").write_text("assert False, 'another version is needed'")
    for options, advice in [
        (["architecture=detectron2"], "make backends"),
        (["architecture=mmseg", "dataset=streets_masks"], "pip install '.[mmseg]'"),
    ]:
        broken = shell(tmp_path, *QUICK, *options, PYTHONPATH=str(tmp_path))
        assert broken.returncode == 1 and "Traceback" not in broken.stderr
        assert "another version is needed" in broken.stderr and advice in broken.stderr
    assert shell(tmp_path, *QUICK, "method=source", PYTHONPATH=str(tmp_path)).returncode == 0
