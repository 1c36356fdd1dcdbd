"""The names of sweeps and of their jobs, which stay the same when a command is repeated."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tta.utils.files import fingerprint


def sweep_name(overrides: Iterable[str]) -> str:
    """Where and how the jobs are launched and logged is no part of it."""
    deciding = [o for o in overrides if not o.lstrip("+").startswith(("launcher=", "logger"))]
    return f"sweep-{fingerprint(sorted(deciding))[:8]}"


def job_name(config: Mapping[str, Any]) -> str:
    deciding = {key: value for key, value in config.items() if key != "logger"}
    if config["method"].get("whole_pool"):
        deciding["budget"] = None
    label = re.sub(r"[^\w.-]+", "_", f"{config['method']['name']}-{config['dataset']['name']}")
    return f"{label}-{fingerprint(deciding)[:10]}"
