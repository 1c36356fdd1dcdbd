"""The command line. No other module imports Hydra, and torch loads only once a run starts."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tta.config import register_resolvers
from tta.errors import InputError, suggest
from tta.report.result import summary

# A wheel holds the configs inside the package, and a checkout beside it.
CONF = next(
    p / "conf" for p in Path(__file__).resolve().parents if (p / "conf/config.yaml").exists()
)

PATH_OPTIONS = (
    *("checkpoint", "data_root", "cache_dir", "hydra.run.dir", "hydra.sweep.dir", "dataset.root"),
    *("dataset.images", "dataset.labels", "dataset.source_images", "dataset.source_labels"),
    *("architecture.model.config", "method.translated_source", "method.translated_target"),
)
NAME_OPTIONS = ("dataset.classes", "dataset.drop", "checkpoint_classes")

register_resolvers()


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _job(config: DictConfig) -> None:
    from tta.experiment import run

    folder = Path(HydraConfig.get().runtime.output_dir)
    try:
        print(summary(run(_values(config), folder), folder))
    except Exception as error:
        if HydraConfig.get().mode == RunMode.MULTIRUN:  # Hydra raises only the first, at the end.
            print(f"Job {HydraConfig.get().job.num} failed: {error}", file=sys.stderr)
        raise


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _data_job(config: DictConfig) -> None:
    from tta import data_report

    report, is_sound = data_report.check_data(
        _values(config), Path(HydraConfig.get().runtime.output_dir)
    )
    print(report)
    if not is_sound:
        raise InputError("A run would stop at these problems.")


def _values(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def main() -> None:
    _run(_job)


def check_data() -> None:
    _run(_data_job)


def _run(job: Callable[[], None]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Makes Hydra raise its errors, to be worded here.
    sys.argv[1:] = map(_quote_path, sys.argv[1:])
    try:
        job()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {_explain(error)}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print("Interrupted. Source training resumes when the command is repeated.", file=sys.stderr)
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
