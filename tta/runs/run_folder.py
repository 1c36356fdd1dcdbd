"""A run's folder: what it may hold, and saving the weights into it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tta.config.schema import Settings
from tta.data.images import Resolution
from tta.engine.source_model import SourceModel
from tta.evaluation.records.result import read_result
from tta.models.adapter import Adapter
from tta.models.capabilities import Exportable
from tta.models.io.checkpoints import save_checkpoint, save_like
from tta.utils.errors import InputError
from tta.utils.files import remove, remove_scratch
from tta.utils.run_files import RECORDS, RUN_FILES, WEIGHTS

BACKENDS = ("detectron2", "mmseg")
ELSEWHERE = "Choose another hydra.run.dir."


def lock_of(folder: Path) -> FileLock:
    """One object for each folder and thread, so that a sweep's job can take it again."""
    return FileLock(folder / ".lock", is_singleton=True)


def require_apart(folder: Path, checkpoint: object) -> None:
    """Refuse a folder in which the run would write over its own checkpoint."""
    path, folder = Path(str(checkpoint)).expanduser().resolve(), folder.resolve()
    is_inside = any(path.is_relative_to(folder / name) for name in RUN_FILES)
    if checkpoint and (path == folder or is_inside):
        raise InputError(f"{folder} holds the checkpoint. Choose another hydra.run.dir.")


@contextmanager
def claimed(folder: Path, checkpoint: object, job: str) -> Iterator[None]:
    """Lock the folder for one run, and clear what an interrupted one left, apart from weights."""
    require_apart(folder, checkpoint)
    _require_free(folder, job)  # Before the lock's file is made in a stranger's folder.
    lock = lock_of(folder)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another run is writing into {folder}. {ELSEWHERE}") from error
    try:
        _require_free(folder, job)
        remove_scratch(folder)
        for name in RECORDS:
            if name != "result.json":  # It tells whose the weights are.
                remove(folder / name)
        yield
    finally:
        lock.release()


def _require_free(folder: Path, job: str) -> None:
    """Only an unfinished run may be written over, and its weights only by the same command."""
    present = [name for name in RUN_FILES if (folder / name).exists()]
    if not present:
        return
    result = read_result(folder) if "result.json" in present else {}
    if result.get("status") == "completed":
        raise InputError(f"{folder} already holds a finished run. {ELSEWHERE}")
    if "method" not in result:  # No run wrote these files, or none that can be told any more.
        raise InputError(f"{folder} already holds {present[0]}. {ELSEWHERE}")
    if result.get("job") != job and set(present) & set(WEIGHTS):
        raise InputError(
            f"{folder} holds the weights of an unfinished run with other options, which are in its "
            f"config.json. Repeat that command to finish it. Or: {ELSEWHERE}"
        )


def save_weights(
    folder: Path, settings: Settings, source: SourceModel, resolution: Resolution, model: Adapter
) -> None:
    """In our own format, and in the one that they came in."""
    checkpoint, *exports = WEIGHTS
    save_checkpoint(folder / checkpoint, model, settings.architecture.definition())
    for name in exports:  # An interrupted run's.
        remove(folder / name)
    if any(module.runs_at_inference for module in model.attached.values()):
        return  # No other format has a place for them.
    origin = Path(source.origin)
    is_foreign_file = origin.is_file() and not source.is_ours
    is_adapted_copy = settings.checkpoint and settings.method["name"] != "source"
    is_backend = settings.architecture.name.startswith(BACKENDS)
    if isinstance(model, Exportable) and (is_backend or (is_adapted_copy and not is_foreign_file)):
        model.export(folder, resolution)
    elif is_adapted_copy and is_foreign_file and origin.suffix.lower() != ".pkl":
        save_like(origin, source.key, model, folder / "weights")
