"""A run's folder: what it may hold, and saving the weights into it."""

from pathlib import Path

from safetensors import SafetensorError

from tta.config import Settings
from tta.data.images import Resolution
from tta.errors import InputError
from tta.models.adapter import Adapter
from tta.models.checkpoints import save_checkpoint, save_like
from tta.source_model import SourceModel

WEIGHTS = ("adapted.safetensors", "weights", "transformers", "timm", "detectron2", "mmseg")
RUN_FILES = (
    *("result.json", "config.json", "split.json", "clusters.json", "details.json"),
    *("predictions", "predictions.json", "predictions.csv", "before_after.png", *WEIGHTS),
    ".[0-9]*-*",  # Scratch files.
)
BACKENDS = ("detectron2", "mmseg")


def require_apart(folder: Path, checkpoint: object) -> None:
    """Refuse a folder in which the run would write over its own checkpoint."""
    path, folder = Path(str(checkpoint)).expanduser().resolve(), folder.resolve()
    is_inside = any(path.is_relative_to(folder / name) for name in RUN_FILES)
    if checkpoint and (path == folder or is_inside):
        raise InputError(f"{folder} holds the checkpoint. Choose another hydra.run.dir.")


def require_free(folder: Path, checkpoint: object) -> None:
    """Only an earlier attempt that left no weights may be written over."""
    require_apart(folder, checkpoint)
    if (folder / "adapted.safetensors").exists():
        raise InputError(f"{folder} already holds a finished run. Choose another hydra.run.dir.")
    names = WEIGHTS if (folder / "result.json").exists() else RUN_FILES
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}. Choose another hydra.run.dir.")


def save_weights(
    folder: Path, settings: Settings, source: SourceModel, resolution: Resolution, model: Adapter
) -> None:
    """In our own format, and in the one that they came in."""
    architecture, origin = settings.architecture, Path(source.origin)
    try:
        path = folder / "adapted.safetensors"
        save_checkpoint(path, model, source.statistics, architecture.definition())
        if model.one_at_a_time:  # No other format has a place for discriminators.
            return
        is_pretrained = model.blueprint() if source.is_ours else not origin.is_file()
        is_given = settings.checkpoint and settings.method["name"] != "source"
        if architecture.name.startswith(BACKENDS) or (is_given and is_pretrained):
            model.export(folder, resolution)
        elif is_given and not source.is_ours and origin.suffix.lower() != ".pkl":
            save_like(origin, source.key, model, folder / "weights")
    except (SafetensorError, RuntimeError) as error:  # As these libraries report a full disk.
        raise OSError(f"Cannot write the weights into {folder}: {error}") from error
