"""Getting the model to adapt: from a checkpoint, from the cache, or by training it once."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open

from tta import distributed
from tta.batches import in_order
from tta.config import Architecture, Settings, instantiate
from tta.data.images import Images, pixel_range_of
from tta.data.samples import Benchmark, files_of
from tta.digests import content_digests
from tta.errors import InputError, some
from tta.files import fingerprint, remove_scratch
from tta.methods.base import SourceTask
from tta.models.adapter import Adapter
from tta.models.attachments import attach
from tta.models.checkpoints import SHOT_PARTS, Checkpoint, Misfit, read_checkpoint, save_checkpoint
from tta.models.norms import Moments, measure_statistics, restate_statistics
from tta.training import Recipe, train

REVISION = 2  # Raise it when the same settings would train other weights.
# The dataset's options under which the same files mean something else.
READING_OPTIONS = (
    "format",
    "classes",
    "drop",
    "pixel_range",
    "image_column",
    "label_column",
    "annotator",
)
STATISTICS_IMAGES, STATISTICS_BATCH = 128, 4
WEIGHT_SUFFIXES = {".safetensors", ".pth", ".pt", ".ckpt", ".pkl", ".bin", ".tar"}
IN_FOLDERS = ("adapted.safetensors", *SHOT_PARTS, "source.pth.tar")  # A run's, or a released one.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceModel:
    model: Adapter
    statistics: dict[str, Moments]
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
        return SourceModel(model, checkpoint.statistics, str(path), _digest(model), key, is_ours)
    is_folder = (path / "config.json").is_file()
    if not (is_folder or is_hub_name(name)):
        raise InputError(
            f"There is no file {path.absolute()}. Set checkpoint= to a file of weights, "
            "or to the folder or hub name of a timm or transformers model."
        )
    unnamed = partial(_unnamed_classes, settings, benchmark)
    library = _library(architecture)
    model = library.from_hub(str(path) if is_folder else name, architecture.task, unnamed)
    if model.task != architecture.task:
        raise InputError(f"{name} is a model for {model.task}. Change architecture=.")
    if model.family != architecture.family:
        raise InputError(
            f"{name} is a {model.family}, not a {architecture.family}. "
            f"Add architecture={model.family}."
        )
    return SourceModel(model, {}, name, _digest(model))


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
    if checkpoint.blueprint:
        model = _library(architecture).from_blueprint(checkpoint.blueprint, architecture.task)
        model.rename_classes(checkpoint.classes or model.classes)
        return loaded(model)
    classes: Any = checkpoint.classes or settings.checkpoint_classes
    if not classes and architecture.published_classes:
        published = resolve_name(architecture.published_classes)(**architecture.model)
        if published:
            with suppress(Misfit):
                return loaded(_build(settings, classes=published, initialise=False))
    classes = classes or _unnamed_classes(settings, benchmark)
    return loaded(_build(settings, classes=classes, initialise=False))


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


def _library(architecture: Architecture) -> Any:
    """The module that loads an architecture's hub models. It is imported late: that is slow."""
    if architecture.name.startswith("transformers") or architecture.task == "segmentation":
        return import_module("tta.models.hf")
    is_classifier = architecture.task == "classification"
    return import_module("tta.models.timm_classifier" if is_classifier else "tta.models.detr")


def _build(settings: Settings, **arguments: object) -> Adapter:
    return instantiate(settings.architecture.model, "architecture.model", **arguments)


def _cache_key(
    settings: Settings, benchmark: Benchmark, recipe: Recipe, source_task: SourceTask | None
) -> str:
    """Of all that decides the trained weights. Files count by their contents, wherever they lie."""
    samples, model = benchmark.source, dict(settings.architecture.model)
    files = files_of(samples)
    if "config" in model:
        files.append(Path(model["config"]).expanduser())
    model["_target_"] = model["_target_"].rpartition(".")[2]  # Moving a function changes no weight.
    dataset = settings.dataset.model_dump(mode="json")
    return fingerprint(
        {
            "revision": REVISION,
            "names": [sample.name for sample in samples],
            "contents": content_digests(files, settings.cache_dir),
            "reading": {key: dataset[key] for key in READING_OPTIONS if dataset.get(key)},
            "classes": benchmark.source_classes,
            "class_tables": benchmark.facts.get("class_tables"),
            "size": (settings.image_size, settings.architecture.longest_side),
            "model": model,
            "source_task": source_task and source_task[0],
            "recipe": asdict(recipe),
        }
    )


def _is_whole(weights: Path) -> bool:
    try:
        with safe_open(weights, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def trained_weights(
    settings: Settings,
    benchmark: Benchmark,
    recipe: Recipe,
    source_task: SourceTask | None,
    place: Callable[[Adapter], Adapter],
    record: Callable[[dict[str, float]], None],
) -> Path:
    """The cached source model's file. The first run to ask trains it, and others wait."""
    size, longest = settings.image_size, settings.architecture.longest_side
    classes, key = benchmark.source_classes, _cache_key(settings, benchmark, recipe, source_task)
    folder = settings.cache_dir / "models" / f"{settings.architecture.family}-{key}"
    weights, snapshot = folder / "source.safetensors", folder / "snapshot.pt"
    folder.mkdir(parents=True, exist_ok=True)
    leads = distributed.rank() == 0
    is_cached = leads and _is_whole(weights)
    with FileLock(folder / "lock") if leads and not is_cached else nullcontext():
        if distributed.first_says(is_cached or _is_whole(weights)):
            return weights
        if leads:
            remove_scratch(folder)
        log.info(
            "Training the source model once: %s, %d epochs over %d images. It can be resumed.",
            *(settings.architecture.name, recipe.epochs, len(benchmark.source)),
        )
        torch.manual_seed(recipe.seed)
        model = place(_build(settings, classes=classes, initialise=True))
        resolution = model.resolution(size, longest)
        pixel_range = pixel_range_of(benchmark.source, settings.dataset.pixel_range)
        images = Images(benchmark.source, resolution, pixel_range=pixel_range)
        if source_task:
            attach(model, source_task[0])
        train(model, images, recipe, snapshot, record, source_task[1] if source_task else None)
        if leads:
            spread = benchmark.source[:: max(1, len(images) // STATISTICS_IMAGES)]
            measured = Images(spread, resolution, pixel_range=pixel_range)
            batches = in_order(measured, STATISTICS_BATCH, "Statistics")
            statistics = measure_statistics(model, batches)
            if not recipe.batch_statistics:
                restate_statistics(model.network, statistics)
            save_checkpoint(weights, model, statistics, settings.architecture.definition())
            snapshot.unlink(missing_ok=True)
    return weights
