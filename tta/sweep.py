"""Running a sweep's job so that repeating the sweep repeats no finished work."""

import logging
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from tta import experiment
from tta.config import Settings, checked
from tta.files import remove
from tta.jobs import job_name
from tta.plan import Plan
from tta.report.result import read_result
from tta.run_folder import RUN_FILES, require_apart

log = logging.getLogger(__name__)


def finished(config: Mapping[str, Any], folder: Path) -> dict[str, Any] | None:
    """The folder's result, if it was completed with this config and today's data and weights."""
    result = _stored(folder)
    if (result.get("status"), result.get("job")) != ("completed", job_name(config)):
        return None
    return result if result["inputs"] == Plan(checked(Settings, config, "")).inputs else None


def run_job(config: Mapping[str, Any], folder: Path, sweep: Path) -> dict[str, Any]:
    require_apart(folder, config["checkpoint"])
    with FileLock(folder / ".lock"):  # Jobs that differ in nothing that counts share a folder.
        if result := finished(config, folder):
            log.info("Already finished: %s", folder.name)
            return result
        if _stored(folder).get("status") == "completed":
            aside = next(p for n in count(1) if not (p := folder / f".earlier-{n}").exists())
            log.warning("The config, data or checkpoint changed. The old run is now in %s.", aside)
            _clear(folder, aside)
        else:
            _clear(folder, None)
        return experiment.run(config, folder, sweep)


def _stored(folder: Path) -> dict[str, Any]:
    return read_result(folder) if (folder / "result.json").exists() else {}


def _clear(folder: Path, aside: Path | None) -> None:
    """Move a finished run's files aside, or delete an unfinished one's.

    The result goes first, so that a kill cannot leave it standing without the rest.
    """
    for path in [path for pattern in RUN_FILES for path in folder.glob(pattern)]:
        if aside:
            aside.mkdir(exist_ok=True)
            path.rename(aside / path.name)
        else:
            remove(path)
