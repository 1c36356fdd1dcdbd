"""Running a sweep's job so that repeating the sweep repeats no finished work."""

import logging
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from tta import experiment
from tta.config import Settings, checked
from tta.jobs import job_name
from tta.plan import Plan
from tta.report.result import read_result

RUN_FILES = (
    *("result.json", "config.json", "split.json", "clusters.json", "details.json"),
    *("predictions", "predictions.json", "predictions.csv", "before_after.png"),
    *("adapted.safetensors", "detectron2", "mmseg", ".[0-9]*-*"),  # The last are scratch files.
)

log = logging.getLogger(__name__)


def run_job(config: Mapping[str, Any], folder: Path, sweep: Path) -> dict[str, Any]:
    """The folder's name stands for the config. Its result says which data and weights it had."""
    with FileLock(folder / ".lock"):  # Jobs that differ in nothing that counts share a folder.
        result = read_result(folder) if (folder / "result.json").exists() else {}
        if result.get("status") == "completed":
            if _stands(result, config):
                log.info("Already finished: %s", folder.name)
                return result
            aside = next(p for n in count(1) if not (p := folder / f".earlier-{n}").exists())
            log.warning("The config, data or checkpoint changed. The old run is now in %s.", aside)
            _clear(folder, aside)
        else:
            _clear(folder, None)
        return experiment.run(config, folder, sweep)


def _stands(result: Mapping[str, Any], config: Mapping[str, Any]) -> bool:
    return result.get("job") == job_name(config) and (
        result.get("inputs") == Plan(checked(Settings, config, "")).inputs
    )


def _clear(folder: Path, aside: Path | None) -> None:
    """Move a finished run's files aside, or delete an unfinished one's.

    The result goes first, so that a kill cannot leave it standing without the rest.
    """
    for path in [path for pattern in RUN_FILES for path in folder.glob(pattern)]:
        if aside:
            aside.mkdir(exist_ok=True)
            path.rename(aside / path.name)
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
