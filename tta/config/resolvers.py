"""The interpolations by which a method's options depend on the architecture and the dataset."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import platformdirs
from omegaconf import DictConfig, OmegaConf

from tta.config.files import choices, read_choice
from tta.utils.errors import InputError

MISSING = object()


def _keys(architecture: DictConfig) -> list[str]:
    """From the most particular to the most general."""
    return [architecture.name, architecture.family, architecture.task]


def _as_node(value: Any) -> Any:
    return OmegaConf.create(value) if isinstance(value, dict | list) else value


def family(values: Mapping[str, Any], *, _root_: DictConfig) -> Any:
    """Of values that a paper gives for several kinds of network, the one for this."""
    for key in (*_keys(_root_.architecture), "default"):
        if key in values:
            return _as_node(values[key])
    raise InputError(f"${{family:...}} has no value for {_root_.architecture.name}. Add a default.")


def for_dataset(values: Mapping[str, Any], *, _root_: DictConfig) -> Any:
    return values.get(_root_.dataset.name, values["default"])


@cache
def _tuned_values(name: str) -> DictConfig:
    return read_choice("tuned", name, option="tuned_for")


@cache
def _first_tuned(*names: str) -> str:
    """Each task has a file, for the architectures and families that have none."""
    return next((name for name in names if name in choices("tuned")), names[-1])


def tuned(key: str, published: Any, *, _root_: DictConfig) -> Any:
    """The value of `key` in the architecture's file in `conf/tuned/`, or else `published`."""
    name = _root_.tuned_for
    if name == "none":
        return _as_node(published)
    if name == "auto":
        name = _first_tuned(*_keys(_root_.architecture))
    value = OmegaConf.select(_tuned_values(name), key, default=MISSING)
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value)
    return _as_node(published if value is MISSING else value)


def user_cache() -> str:
    return platformdirs.user_cache_dir("tta-lab")


def register_resolvers() -> None:
    for resolver in (family, for_dataset, tuned, user_cache):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
