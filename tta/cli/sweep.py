"""A sweep's jobs, and its summary."""

import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from tta.cli.overrides import quote_path
from tta.cli.resolvers import register_all_resolvers
from tta.config.compose import resolved
from tta.config.files import CONF
from tta.utils.errors import InputError

_sweeps: list[Path] = []


class SweepStart(Callback):
    """Notes the sweep's folder. Hydra's callback for the end is not called if a job has failed."""

    def on_multirun_start(self, config: DictConfig, **others: Any) -> None:
        _sweeps.append(Path(config.hydra.sweep.dir))


def overrides_of_jobs(overrides: list[str]) -> list[list[str]]:
    """The overrides of each job that a sweep would run."""
    parse = OverridesParser.create().parse_overrides
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        given = parse([quote_path(override) for override in overrides])
        chosen = [str(o.input_line) for o in given if not o.is_sweep_override()]
        presets = [line for line in chosen if line.startswith(("experiment=", "budgets="))]
        own = hydra.compose("config", presets, return_hydra_config=True).hydra.sweeper.params or {}
        (jobs,) = BasicSweeper.split_arguments(
            parse([f"{k}={v}" for k, v in own.items()]) + given, None
        )
    return jobs


def jobs_of(overrides: list[str]) -> list[dict[str, Any]]:
    """The resolved config of each job that a sweep would run."""
    register_all_resolvers()
    jobs = overrides_of_jobs(overrides)
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return [resolved(hydra.compose("config", job)) for job in jobs]


def end_sweep() -> None:
    for folder in _sweeps:
        # These load torch, which `--help` and a mistyped option must not wait for.
        from tta.report.runs import find_runs, settings_of
        from tta.report.summaries import sweep_summary

        shutil.rmtree(folder / ".shared/images", ignore_errors=True)
        with suppress(InputError):  # No job has started.
            runs = find_runs(folder)
            print(f"\n{sweep_summary(settings_of(runs), runs)}")
            print(f"\nFor figures: tta-report {shlex.quote(str(folder))}")
