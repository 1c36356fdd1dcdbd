"""Getting the model to adapt: from a checkpoint, from the cache, or by training it once."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from filelock import FileLock

from tta.batches import in_order
from tta.config import Settings, instantiate
from tta.data.images import Images, Resolution
from tta.data.samples import Benchmark
from tta.errors import InputError
from tta.files import file_digest, fingerprint
from tta.models.adapter import Adapter
from tta.models.checkpoints import read_checkpoint, save_checkpoint
from tta.models.norms import Moments, measure_statistics, restate_statistics
from tta.training import Recipe, train

REVISION = 1  # Raise it when the same settings would train other weights.
STATISTICS_IMAGES = 128
WEIGHT_SUFFIXES = {".safetensors", ".pth", ".pt", ".ckpt", ".pkl", ".bin"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceModel:
    model: Adapter
    statistics: dict[str, Moments]
    origin: str  # A file or hub name, which checkpoint= accepts.


def load_model(name: str, settings: Settings, benchmark: Benchmark) -> SourceModel:
    """Load a safetensors file, or a transformers model by its folder or hub name."""
    path, family = Path(name).expanduser(), settings.architecture.family
    if (path / "adapted.safetensors").is_file():  # A run's folder.
        path /= "adapted.safetensors"
    if path.is_file():
        checkpoint = read_checkpoint(path)
        checkpoint.require_definition(settings.architecture.definition())
        if checkpoint.blueprint:
            from tta.models.detr import from_blueprint  # transformers is slow to import.

            model: Adapter = from_blueprint(checkpoint.blueprint)
        else:
            classes = checkpoint.classes or benchmark.classes
            model = _build(settings, classes=classes, initialise=False)
        checkpoint.load_into(model)
        return SourceModel(model, checkpoint.statistics, str(path))
    is_folder = (path / "config.json").is_file()
    is_hub_name = name.count("/") == 1 and not (
        path.suffix in WEIGHT_SUFFIXES or path.parent.exists()
    )
    if not (is_folder or is_hub_name):
        raise InputError(
            f"There is no file {path.absolute()}. Set checkpoint= to a .safetensors file, "
            "or to the folder or hub name of a transformers model."
        )
    from tta.models.detr import from_hub

    model = from_hub(str(path) if is_folder else name)
    if model.family != family:
        raise InputError(
            f"{name} is a {model.family}, not a {family}. Add architecture={model.family}."
        )
    return SourceModel(model, {}, name)


def _build(settings: Settings, **arguments: object) -> Adapter:
    return instantiate(settings.architecture.model, "architecture.model", **arguments)


def trained_weights(
    settings: Settings,
    benchmark: Benchmark,
    recipe: Recipe,
    resolution: Resolution,
    place: Callable[[Adapter], Adapter],
    record: Callable[[dict[str, float]], None],
) -> Path:
    """The cached source model's file. The first run to ask trains it, and others wait."""
    data = [(s.name, s.path.stat().st_size, file_digest(s.label_path)) for s in benchmark.source]
    inputs = [data, benchmark.classes, asdict(resolution), settings.architecture.model]
    key = fingerprint([REVISION, *inputs, asdict(recipe)])
    folder = settings.cache_dir / "models" / f"{settings.architecture.family}-{key}"
    weights, snapshot = folder / "source.safetensors", folder / "snapshot.pt"
    if weights.exists():
        return weights
    folder.mkdir(parents=True, exist_ok=True)
    images = Images(benchmark.source, resolution)
    log.info(
        "Training the source model once: %s, %d epochs over %d images. An interrupted run resumes.",
        *(settings.architecture.name, recipe.epochs, len(images)),
    )
    with FileLock(folder / "lock"):
        if not weights.exists():
            torch.manual_seed(recipe.seed)
            model = place(_build(settings, classes=benchmark.classes, initialise=True))
            train(model, images, recipe, snapshot, record)
            spread = benchmark.source[:: max(1, len(images) // STATISTICS_IMAGES)]
            batches = in_order(Images(spread, resolution), settings.batch_size, "Statistics")
            statistics = measure_statistics(model, batches)
            if not recipe.batch_statistics:
                restate_statistics(model.network, statistics)
            save_checkpoint(weights, model, statistics, settings.architecture.definition())
            snapshot.unlink(missing_ok=True)
    return weights
