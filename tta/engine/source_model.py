"""Loading the model to adapt from a file, a folder or the hub."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tta.config.compose import architecture_for
from tta.config.instantiate import instantiate
from tta.config.schema import Settings
from tta.data.samples import Benchmark
from tta.models import load
from tta.models.adapter import Adapter
from tta.models.io.checkpoints import (
    SHOT_PARTS,
    Checkpoint,
    Misfit,
    read_checkpoint,
)
from tta.utils.errors import InputError, some

WEIGHT_SUFFIXES = {".safetensors", ".pth", ".pt", ".ckpt", ".pkl", ".bin", ".tar"}
IN_FOLDERS = ("adapted.safetensors", *SHOT_PARTS, "source.pth.tar")  # A run's, or a released one.


@dataclass(frozen=True)
class SourceModel:
    model: Adapter
    origin: str  # A file or hub name, which checkpoint= accepts.
    digest: str  # Of the weights, wherever they came from.
    key: str | None = None  # Where in the file the weights lay.
    is_ours: bool = False  # Whether tta-lab wrote the file.


def load_model(name: str, settings: Settings, benchmark: Benchmark) -> SourceModel:
    """Load a file, a folder that holds one, or a timm or transformers model by folder or name."""
    path, architecture = Path(name).expanduser(), settings.architecture
    path = next((path / file for file in IN_FOLDERS if (path / file).is_file()), path)
    if path.is_file():
        checkpoint = read_checkpoint(path)
        checkpoint.require_definition(architecture.definition())
        model, prefix = _restore(checkpoint, settings, benchmark)
        key, is_ours = prefix.rstrip(".") or None, checkpoint.is_ours
        return SourceModel(model, str(path), _digest(model), key, is_ours)
    is_folder = (path / "config.json").is_file()
    if not (is_folder or is_hub_name(name)):
        raise InputError(
            f"There is no file {path.absolute()}. Set checkpoint= to a file of weights, "
            "or to the folder or hub name of a timm or transformers model."
        )
    location = str(path) if is_folder else name
    unnamed = partial(_unnamed_classes, settings, benchmark)
    model = load.from_hub(location, architecture.task, architecture.family, unnamed)
    if (model.task, model.family) != (architecture.task, architecture.family):
        fitting = architecture_for(model.family, model.task)
        raise InputError(
            f"{name} is a {model.family} model for {model.task}. Add architecture={fitting}."
        )
    return SourceModel(model, name, _digest(model))


def is_hub_name(name: str) -> bool:
    path = Path(name).expanduser()
    return name.count("/") == 1 and not (path.suffix in WEIGHT_SUFFIXES or path.parent.exists())


def _digest(model: Adapter) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.contiguous().numpy())
    return digest.hexdigest()[:16]


def checkpoint_files(settings: Settings) -> list[Path]:
    """The local files that the model comes from, if any."""
    named = [settings.checkpoint, settings.architecture.model.get("config")]
    paths = [Path(name).expanduser() for name in named if name]
    paths = [path.parent if path.name in SHOT_PARTS else path for path in paths]
    return [file for path in paths for file in files_in(path)]


def files_in(path: Path) -> list[Path]:
    """A model's file, or those in its folder."""
    files = (path, *sorted(path.glob("[!.]*")))
    return [file for file in files if file.is_file() and file.suffix != ".log"]


def _restore(
    checkpoint: Checkpoint, settings: Settings, benchmark: Benchmark
) -> tuple[Adapter, str]:
    """Weights that name no classes have the architecture's published ones, or the dataset's."""

    def loaded(model: Adapter) -> tuple[Adapter, str]:
        return model, checkpoint.load_into(model, settings.checkpoint_key)

    architecture = settings.architecture
    if checkpoint.config and checkpoint.family:
        model = load.from_config(checkpoint.config, architecture.task, checkpoint.family)
        model.rename_classes(checkpoint.classes or model.classes)
        return loaded(model)
    classes: Any = checkpoint.classes or settings.checkpoint_classes
    if not classes and architecture.published_classes:
        published = resolve_name(architecture.published_classes)(**architecture.model)
        if published:
            with suppress(Misfit):
                return loaded(build_model(settings, classes=published, initialise=False))
    classes = classes or _unnamed_classes(settings, benchmark)
    return loaded(build_model(settings, classes=classes, initialise=False))


def _unnamed_classes(settings: Settings, benchmark: Benchmark, count: int = 0) -> Sequence[str]:
    """The classes of weights that do not name their own, and have `count` if that is known."""
    if not (settings.checkpoint_classes or benchmark.labelled):
        if count:
            return list(map(str, range(count)))
        raise InputError(
            f"{settings.checkpoint} does not name its classes. Set checkpoint_classes=[...] to "
            "them, in the order of the model's outputs."
        )
    if not (settings.checkpoint_classes or benchmark.ordered):
        raise InputError(
            f"Neither {settings.checkpoint} nor the labels say in which order the model has its "
            f"classes. Set checkpoint_classes=[{some(benchmark.classes, 3)}] in that order."
        )
    return settings.checkpoint_classes or benchmark.source_classes


def build_model(settings: Settings, **arguments: object) -> Adapter:
    return instantiate(settings.architecture.model, "architecture.model", **arguments)
