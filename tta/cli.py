"""The command line. No other module imports Hydra, and torch loads only once a run starts."""

import gc
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tta.config import CONF, Settings, checked, register_resolvers, resolved
from tta.credentials import refuse_credentials, scrubbed
from tta.errors import InputError, suggest
from tta.models.allocator import keep_freed_memory
from tta.report.result import summary

PATH_OPTIONS = (
    *("checkpoint", "data_root", "cache_dir", "hydra.run.dir", "hydra.sweep.dir", "dataset.root"),
    *("dataset.images", "dataset.labels", "dataset.source_images", "dataset.source_labels"),
    *("architecture.model.config", "method.translated_source", "method.translated_target"),
)
NAME_OPTIONS = ("dataset.classes", "dataset.drop", "checkpoint_classes")
GC_THRESHOLD = 50_000  # At Python's own, collecting takes a fifth of the time that imports do.

register_resolvers()


_sweeps: list[Path] = []


class SweepStart(Callback):
    """Notes the sweep's folder. Hydra's callback for the end is not called if a job has failed."""

    def on_multirun_start(self, config: DictConfig, **others: Any) -> None:
        _sweeps.append(Path(config.hydra.sweep.dir))


def _run_job(config: DictConfig) -> float | None:
    """Returns the headline score, which is what a search maximises."""
    state, values = HydraConfig.get(), resolved(config)
    if state.mode != RunMode.MULTIRUN:  # A sweep records its refused jobs.
        checked(Settings, values, "")  # Before torch, which takes seconds to load.
    from tta import experiment, sweep

    keep_freed_memory()  # Here, so that a launcher's processes get it too.
    folder = Path(state.runtime.output_dir)
    if state.mode != RunMode.MULTIRUN:
        result = experiment.run(values, folder)
    else:
        values["tuning"] |= state.runtime.choices["hydra/sweeper"] != "basic"
        try:
            result = sweep.run_job(values, folder, Path(state.sweep.dir).absolute())
        except Exception as error:  # Hydra raises only the first, at the end.
            print(scrubbed(f"Job {state.job.num} failed: {error}"), file=sys.stderr)
            raise
    print(summary(result, folder), flush=True)
    return result["adapted"].get(result["metric"])


def _help_train(config: DictConfig) -> None:
    """What all but the first of torchrun's processes do."""
    from tta import experiment

    keep_freed_memory()
    experiment.help_train(resolved(config))


def _check_data(config: DictConfig) -> None:
    from tta import data_report

    folder = Path(HydraConfig.get().runtime.output_dir)
    report, is_sound = data_report.check_data(resolved(config), folder)
    print(report)
    if not is_sound:
        raise InputError("A run would stop at these problems.")


def jobs_of(overrides: list[str]) -> list[dict[str, Any]]:
    """The resolved config of each job that a sweep would run."""
    parse = OverridesParser.create().parse_overrides
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        given = parse([_quote_path(override) for override in overrides])
        chosen = [str(o.input_line) for o in given if not o.is_sweep_override()]
        presets = [line for line in chosen if line.startswith(("experiment=", "budgets="))]
        own = hydra.compose("config", presets, return_hydra_config=True).hydra.sweeper.params or {}
        (jobs,) = BasicSweeper.split_arguments(
            parse([f"{k}={v}" for k, v in own.items()]) + given, None
        )
        return [resolved(hydra.compose("config", job)) for job in jobs]


def _end_sweep() -> None:
    from tta.report.runs import find_runs, settings_of
    from tta.report.summaries import sweep_summary

    for folder in _sweeps:
        shutil.rmtree(folder / ".shared/images", ignore_errors=True)
        with suppress(InputError):  # No job has started.
            runs = find_runs(folder)
            print(f"\n{sweep_summary(settings_of(runs), runs)}")
            print(f"\nFor figures: tta-report {shlex.quote(str(folder))}")


def main() -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
        with tempfile.TemporaryDirectory() as scratch:
            sys.argv.append(f"hydra.run.dir={scratch}")
            _run(_help_train)
        return
    try:
        _run(_run_job)
    finally:
        _end_sweep()


def check_data() -> None:
    _run(_check_data)


def _run(job: Callable[[DictConfig], Any]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Makes Hydra raise its errors, to be worded here.
    gc.set_threshold(GC_THRESHOLD)
    sys.argv[1:] = map(_quote_path, sys.argv[1:])
    try:
        refuse_credentials(sys.argv[1:])
        hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except InputError as error:
        sys.exit(scrubbed(f"Error: {error}"))
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {_explain(error)}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print(
            "Interrupted. Repeat the command to finish it.",
            file=sys.stderr,
        )
        sys.exit(130)


def _quote_path(argument: str) -> str:
    """Quote a path or name that Hydra's grammar rejects: one with ~, =, brackets or accents."""
    key, _, value = argument.partition("=")
    if key not in (*PATH_OPTIONS, *NAME_OPTIONS):
        return argument
    with suppress(OverrideParseException):
        parsed = OverridesParser.create().parse_overrides([argument])[0].value()
        if not isinstance(parsed, int | float):
            return argument
    if key in NAME_OPTIONS and value.startswith(("[", "{")):
        return f"{key}=" + re.sub(r"[^\[\]{},:]+", _quote_name, value)
    return f'{key}="{value}"'


def _quote_name(match: re.Match[str]) -> str:
    name = match[0].strip()
    return name if name.isdecimal() or not name or name[0] in "'\"" else f'"{name}"'


def _explain(error: Exception) -> str:
    message = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/"):
            return (
                f"Hydra has no {group}={name}. For its plugins, run pip install '.[sweeps]' in "
                "tta-lab's checkout."
            )
        return f"There is no {group}={name}. {suggest(name, error.options)}"
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read {error.override}. Write key=value, or 'key=\"value\"' for a value "
            "with special characters."
        )
    if message.startswith("Ambiguous value"):
        return f"{message.splitlines()[0]}. Add -m to run each value, or write a list as [a,b]."
    if wrong := re.match(r"Could not override '([^']+)'", message):
        options = _options(wrong[1])
        if wrong[1] in options:
            return f"{wrong[1]} is an option of another choice, such as {options[wrong[1]]}."
        return f"There is no option {wrong[1]}. {suggest(wrong[1], options)}"
    return f"{message.splitlines()[0]}\n--help lists the options."


def _options(near: str) -> dict[str, str]:
    """The keys of the group that `near` starts with, each with a choice that has it."""
    group, dot, _ = near.partition(".")
    if not (dot and (CONF / group).is_dir()):
        groups = [path.name for path in CONF.iterdir() if path.is_dir()]
        return dict.fromkeys([*_keys(CONF / "config.yaml"), *groups], "the defaults")
    return {
        f"{group}.{key.removeprefix(f'{group}.')}": f"{group}={file.stem}"
        for file in sorted((CONF / group).glob("*.yaml"), reverse=True)
        for key in _keys(file)
    }


def _keys(source: Any, prefix: str = "") -> Iterator[str]:
    values: Any = (
        OmegaConf.to_container(OmegaConf.load(source)) if isinstance(source, Path) else source
    )
    for key, value in values.items():
        if key in ("defaults", "hydra", "_target_"):
            continue
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
