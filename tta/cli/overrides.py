"""Reading overrides as users type them, and saying what is wrong with one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf import OmegaConf

from tta.config.files import CONF
from tta.utils.errors import suggest

PATH_OPTIONS = (
    *("checkpoint", "data_root", "cache_dir", "hydra.run.dir", "hydra.sweep.dir", "dataset.root"),
    *("dataset.images", "dataset.labels", "dataset.source_images", "dataset.source_labels"),
    *("architecture.model.config", "method.translated_source", "method.translated_target"),
)
NAME_OPTIONS = ("dataset.classes", "dataset.drop", "checkpoint_classes")


def quote_path(argument: str) -> str:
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


def explain(error: Exception) -> str:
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
