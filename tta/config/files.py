"""Where the YAML files lie, and reading one with those that it inherits from."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from tta.utils.errors import InputError, suggest

# A wheel holds the configs inside the package, and a checkout beside it.
CONF = next(
    folder / "conf"
    for folder in Path(__file__).resolve().parents
    if (folder / "conf/config.yaml").exists()
)


def choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def read_choice(group: str, name: str, option: str | None = None) -> Any:
    """`option` is what chooses among the group, if that has another name."""
    if name not in choices(group):
        raise InputError(f"There is no {option or group}={name}. {suggest(name, choices(group))}")
    return _with_defaults(CONF / group / f"{name}.yaml")


def _with_defaults(path: Path) -> Any:
    """Entries that are not plain names choose another group, which is the caller's business."""
    content: Any = OmegaConf.load(path)
    parents = [name for name in content.pop("defaults", []) if isinstance(name, str)]
    inherited = (_with_defaults(path.parent / f"{name}.yaml") for name in parents)
    return OmegaConf.merge(*inherited, content)
