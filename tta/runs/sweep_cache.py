"""Running a sweep's job so that repeating the sweep repeats no finished work."""

import logging
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from tta.config.instantiate import checked
from tta.config.jobs import job_name
from tta.config.schema import Settings
from tta.evaluation.records.result import read_result
from tta.runs import experiment
from tta.runs.plan import Plan
from tta.runs.run_folder import lock_of, require_apart
from tta.utils.run_files import RUN_FILES

log = logging.getLogger(__name__)


def finished(config: Mapping[str, Any], folder: Path) -> dict[str, Any] | None:
    """The folder's result, if it was completed with this config and today's inputs and code."""
    result = _stored(folder)
    if (result.get("status"), result.get("job")) != ("completed", job_name(config)):
        return None
    return result if result["inputs"] == Plan(checked(Settings, config, "")).inputs else None


def run_job(config: Mapping[str, Any], folder: Path, sweep: Path) -> dict[str, Any]:
    require_apart(folder, config["checkpoint"])
    with lock_of(folder):  # Jobs that differ in nothing that counts share a folder.
        if result := finished(config, folder):
            log.info("Already finished: %s", folder.name)
            return result
        stored = _stored(folder)
        is_interrupted = stored.get("status") != "completed" and stored.get("job") == job_name(
            config
        )
        if not is_interrupted:
            _move_aside(folder)
        return experiment.run(config, folder, sweep)


def _stored(folder: Path) -> dict[str, Any]:
    return read_result(folder) if (folder / "result.json").exists() else {}


def _move_aside(folder: Path) -> None:
    """The result goes first, so that a kill cannot leave it standing without the rest."""
    present = [name for name in RUN_FILES if (folder / name).exists()]
    if not present:
        return
    aside = next(p for n in count(1) if not (p := folder / f".earlier-{n}").exists())
    log.warning("The earlier run is damaged or out of date, and is now in %s.", aside)
    aside.mkdir()
    for name in present:
        (folder / name).rename(aside / name)
