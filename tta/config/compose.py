"""Resolving a config into plain values, and composing one for a model that is already in memory.

Hydra reads the command line. It is not used from Python: it keeps its state, its version and its
schemas in globals, which a program that uses Hydra itself has already filled.
"""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError

from tta.config.files import CONF, choices, read_choice
from tta.config.resolvers import register_resolvers
from tta.config.schema import SessionSettings
from tta.utils.errors import InputError


def resolved(config: DictConfig, *keys: str) -> dict[str, Any]:
    """A composed config as plain values: these keys, or all but Hydra's own."""
    wanted = keys or [str(key) for key in config if key != "hydra"]
    try:
        values = {key: config[key] for key in wanted}
        return {
            key: OmegaConf.to_container(value, resolve=True)
            if OmegaConf.is_config(value)
            else value
            for key, value in values.items()
        }
    except InterpolationResolutionError as error:
        raise InputError(str(error).splitlines()[0].rpartition("interpolation: ")[2]) from error


def architecture_of(family: str, task: str) -> dict[str, Any]:
    """What `architecture=<family>` says about a model that needs neither building nor training."""
    longest_side = None
    if family in choices("architecture"):
        longest_side = read_choice("architecture", family).get("longest_side")
    return {"name": family, "family": family, "task": task, "longest_side": longest_side}


def architecture_for(family: str, task: str) -> str:
    """The first `architecture=` that is of this family and task."""
    presets = {name: read_choice("architecture", name) for name in choices("architecture")}
    return next(name for name, p in presets.items() if (p.family, p.task) == (family, task))


def compose(
    architecture: Mapping[str, Any], method: str | None, values: Mapping[str, Any]
) -> dict[str, Any]:
    """The keys of `SessionSettings`, as the command line would resolve them.

    Those of `values` that are not None replace the defaults.
    """
    register_resolvers()
    config: Any = OmegaConf.load(CONF / "config.yaml")
    config.architecture = {**architecture, "image_size": None}  # The model knows its own.
    config.dataset.name = "folder"
    config.method = read_choice("method", method) if method else {}
    given = {key: value for key, value in values.items() if value is not None}
    config.tuned_for = given.get("tuned_for", config.tuned_for)
    return resolved(config, *SessionSettings.model_fields) | given


def overridden(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` may be nested, or have dots in its keys."""
    result = dict(options)
    for key, value in changes.items():
        name, dot, rest = key.partition(".")
        if dot:
            value = {rest: value}
        old = result.get(name)
        if isinstance(old, Mapping) and isinstance(value, Mapping) and "lr_factors" not in name:
            value = overridden(old, value)
        result[name] = value
    return result
