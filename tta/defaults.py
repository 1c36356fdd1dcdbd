"""A method's options from the same YAML files that the command line reads, without Hydra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from tta.config import CONF, register_resolvers
from tta.errors import InputError, suggest


def _with_defaults(path: Path) -> Any:
    """Entries that are not plain names choose a protocol, which the caller has done already."""
    own: Any = OmegaConf.load(path)
    names = [name for name in own.pop("defaults", []) if isinstance(name, str)]
    return OmegaConf.merge(*(_with_defaults(path.parent / f"{n}.yaml") for n in names), own)


def defaults(method: str | None, family: str, task: str) -> dict[str, Any]:
    """`batch_size`, and the `method` group if one is named."""
    files = {path.stem: path for path in (CONF / "method").glob("*.yaml")}
    if method is not None and method not in files:
        raise InputError(f"There is no method={method}. {suggest(method, files)}")
    register_resolvers()
    top: Any = OmegaConf.load(CONF / "config.yaml")
    config = DictConfig(
        {
            "architecture": {"name": family, "family": family, "task": task},
            "dataset": {"name": "folder"},
            "batch_size": top._get_node("batch_size"),
            "method": _with_defaults(files[method]) if method else {},
        }
    )
    values: Any = OmegaConf.to_container(config, resolve=True)
    return values


def overridden(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` may be nested, or have dots in its keys."""
    result = dict(options)
    for key, value in changes.items():
        name, dot, rest = key.partition(".")
        value, old = {rest: value} if dot else value, result.get(name)
        is_group = name != "lr_factors" and isinstance(old, Mapping) and isinstance(value, Mapping)
        result[name] = overridden(old, value) if is_group else value  # type: ignore[arg-type]
    return result
