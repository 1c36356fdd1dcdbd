"""Turning plain config values into checked settings and objects."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import platformdirs
from omegaconf import DictConfig, OmegaConf
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from tta.errors import InputError, suggest
from tta.jobs import job_name, sweep_name
from tta.options import Count, Folder, Name, PixelBounds, Several

# A wheel holds the configs inside the package, and a checkout beside it.
CONF = next(
    p / "conf" for p in Path(__file__).resolve().parents if (p / "conf/config.yaml").exists()
)

Side = Annotated[int, Field(ge=32, le=8192)]
ImageSize = Side | tuple[Side, Side] | None
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
Precision = Literal["auto", "bf16", "fp32"]


class Architecture(BaseModel, extra="forbid"):
    name: str
    family: str
    task: Literal["classification", "detection", "segmentation"]
    image_size: ImageSize
    longest_side: Side | None = None
    # A function of the model's options that gives the classes of its published checkpoints.
    published_classes: str | None = None
    model: dict[str, Any]
    training: dict[str, Any] | None  # None for one that only a checkpoint can give.

    def definition(self) -> dict[str, Any]:
        """What weights belong to. Some of it, such as anchor sizes, leaves no trace in them."""
        return {"architecture": self.name} | {
            f"architecture.model.{key}": value
            for key, value in self.model.items()
            if key != "_target_"
        }


class Dataset(BaseModel, extra="allow"):
    """Its other keys go to the function that `_target_` names."""

    name: str
    image_size: ImageSize = None
    checkpoint: str | None = None
    task: Literal["classification", "detection", "segmentation"]
    stream: Literal["scored", "all"] = "scored"
    pixel_range: PixelBounds | None = None


class Settings(BaseModel, extra="forbid"):
    """The keys of `conf/config.yaml`."""

    dataset: Dataset
    architecture: Architecture
    method: dict[str, Any]
    protocol: dict[str, Any]
    logger: dict[str, Any]
    checkpoint: Annotated[str, Field(min_length=1)] | None
    checkpoint_key: str | None
    checkpoint_classes: Several[Name] | None
    budget: Count | None
    batch_size: Count
    seed: Seed
    image_size: ImageSize
    corruption: Literal["all"] | Several[str] | None
    severity: Annotated[int, Field(ge=1, le=5, strict=True)] | None
    split: Literal["test", "dev"]
    data_root: Folder
    cache_dir: Folder
    device: Device
    precision: Precision
    guard: Literal["auto", "enforce", "watch", "off"]
    epoch_share: Annotated[float, Field(gt=0)]
    features: bool
    tuning: bool


def checked(kind: Any, value: Any, key: str) -> Any:
    """Convert a value to a type, or explain what is wrong with the option `key`."""
    try:
        strict = ConfigDict(arbitrary_types_allowed=True, extra="forbid", allow_inf_nan=False)
        return TypeAdapter(tuple[kind], config=strict).validate_python([value])[0]
    except ValidationError as error:
        first = error.errors()[0]
        # The other parts of a location are list positions and union members.
        names = [part for part in first["loc"] if isinstance(part, str) and part.isidentifier()]
        option = ".".join(filter(None, [key, *names]))
        raise InputError(f"{option}={first['input']} is not valid. {first['msg']}.") from error


def register_resolvers() -> None:
    """Teach OmegaConf the interpolations that `conf/` uses."""

    def family(values: Mapping[str, Any], *, _root_: DictConfig) -> Any:
        """The value for the architecture's name, or else its family, or else its task."""
        keys = [*(_root_.architecture[kind] for kind in ("name", "family", "task")), "default"]
        value = next(values[key] for key in keys if key in values)
        return OmegaConf.create(value) if isinstance(value, dict | list) else value

    resolvers: dict[str, Callable[..., Any]] = {
        "family": family,
        "for_dataset": lambda values, *, _root_: values.get(_root_.dataset.name, values["default"]),
        "user_cache": lambda: platformdirs.user_cache_dir("tta-lab"),
        "job_name": lambda *, _root_: job_name(resolved(_root_)),
    }
    for name, resolver in resolvers.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)
    # Cached, so that each job keeps the name that the whole command gave, and not its own.
    OmegaConf.register_new_resolver("sweep_name", sweep_name, replace=True, use_cache=True)


def resolved(config: DictConfig) -> dict[str, Any]:
    """A composed config as plain values, without Hydra's own part."""
    values = {str(key): config[key] for key in config if key != "hydra"}
    return {
        key: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        for key, value in values.items()
    }


def prepare(config: Mapping[str, Any], key: str) -> partial[Any]:
    """Bind the callable that `_target_` names to the other values, checked by its annotations."""
    try:
        named = config["_target_"]
        target: Callable[..., Any] = named if callable(named) else pkgutil.resolve_name(named)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {key}._target_={config['_target_']}: {error}") from error
    parameters = inspect.signature(target).parameters
    labels = {"_target_", "name"} - parameters.keys()
    options = {name: value for name, value in config.items() if name not in labels}
    hints = get_type_hints(
        target.__init__ if inspect.isclass(target) else target, include_extras=True
    )
    for name, value in options.items():
        if name not in parameters:
            raise InputError(f"There is no option {key}.{name}. {suggest(name, parameters)}")
        options[name] = checked(hints.get(name, Any), value, f"{key}.{name}")
    return partial(target, **options)


def instantiate(config: Mapping[str, Any], key: str = "", **arguments: Any) -> Any:
    return prepare(config, key)(**arguments)
