"""`tta.evaluate`: the command line's scores, for a model in memory."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from torch import nn
from torch.utils.data import Dataset

from tta.api.arguments import checked_range, isolated, open_session
from tta.config.compose import overridden
from tta.config.files import read_choice
from tta.config.instantiate import checked, instantiate
from tta.config.schema import Dataset as DatasetSettings
from tta.config.schema import Precision
from tta.data.custom import FORMATS
from tta.data.images import Images, pixel_range_of
from tta.data.in_memory import require_indexable, samples_of
from tta.data.pixels.raster import Range
from tta.data.samples import Benchmark, Label, Size, require_no_faults
from tta.engine.session import Session
from tta.evaluation import evaluator
from tta.models.inspection.preprocessing import Preprocess
from tta.tasks.class_mapping import require_classes
from tta.utils.errors import InputError, suggest
from tta.utils.options import Name, Several

LABEL_KEYS = ("label", "target", "mask")  # Where an item that is a dictionary holds its label.

log = logging.getLogger(__name__)


def evaluate(
    model: nn.Module,
    labelled: str | os.PathLike[str] | Sequence[Any] | Dataset[Any],
    *,
    dataset: str | Mapping[str, Any] | None = None,
    class_names: Sequence[str] | None = None,
    batch_size: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    preprocess: Preprocess | None = None,
    head: str | None = None,
    pixel_range: Range | None = None,
    device: str | torch.device | None = None,
    precision: Precision = "auto",
) -> dict[str, Any]:
    """The scores of `model` on all of some labelled images, as `result.json` has them.

    `labelled` is a list or `Dataset` of `(image, label)` pairs, or a folder of exported labels.
    `dataset` names a folder's format if it could be several, and may be a dictionary of that
    `name` and other `dataset.` options. `class_names` name the model's outputs, if it does not.
    The other arguments are those of `adapt`.
    """
    bounds = checked_range(pixel_range)
    session = open_session(
        model,
        "source",
        None,
        preprocess,
        head,
        device,
        batch_size=batch_size,
        image_size=image_size,
        precision=precision,
    )
    if class_names is not None:
        session.model.rename_classes(checked(Several[Name], list(class_names), "class_names"))
    if isinstance(labelled, str | os.PathLike):
        benchmark = _of_folder(session, Path(labelled).expanduser(), dataset)
    elif dataset:
        raise InputError("dataset= says how to read a folder. Leave it out for pairs.")
    else:
        benchmark = _of_pairs(session, labelled, bounds)
    for note in benchmark.notes:
        log.warning(note)
    ranges = pixel_range_of(benchmark.scored, bounds)
    images = Images(benchmark.scored, session.resolution, cache_bytes=0, pixel_range=ranges)
    with isolated(0):
        result = evaluator.evaluate(session.model, benchmark, images, session.settings.batch_size)
    return result.scores


def _of_pairs(session: Session, items: Any, bounds: Range | None) -> Benchmark:
    """A label is in the model's own numbers or names."""
    require_indexable(items, "labelled")
    model, fetched = session.model, _FetchedOnce(items)
    # ImageFolder numbers its own classes, which need not be the model's.
    classes = list(getattr(items, "class_to_idx", ()))
    if classes and not all(name.isdecimal() for name in model.classes):
        _require_classes(classes, model.classes)
    else:
        classes = list(model.classes)

    def label_of(position: int, size: Size) -> Label:
        return session.task.from_python(fetched.take(position), size, classes, model.first_label)

    samples = samples_of(fetched, range(len(items)), bounds, label_of)
    return Benchmark(model.task, classes, [], [], samples)


class _FetchedOnce:
    """Keeps an item's label from when its image is read: a Dataset may draw a new view."""

    def __init__(self, items: Any) -> None:
        self.items, self.waiting = items, dict[int, Any]()

    def __getitem__(self, position: int) -> Any:
        item = self.items[position]
        self.waiting[position] = _label_in(item)
        return item

    def take(self, position: int) -> Any:
        return self.waiting.pop(position)


def _label_in(item: Any) -> Any:
    if isinstance(item, tuple | list) and len(item) == 2:
        return item[1]
    if isinstance(item, Mapping):
        return next((item[key] for key in LABEL_KEYS if key in item), item)
    raise InputError("Each labelled item must be an (image, label) pair, or a dictionary of both.")


def _require_classes(wanted: Sequence[str], known: Sequence[str]) -> None:
    require_classes(wanted, known, renaming="class_names=[...]")


def _of_folder(
    session: Session, folder: Path, dataset: str | Mapping[str, Any] | None
) -> Benchmark:
    if not folder.is_dir():
        raise InputError(f"labelled={folder.absolute()} is not a folder.")
    options = {"name": dataset} if isinstance(dataset, str) else dict(dataset or {})
    if "name" in options:
        return _read_export(session, folder, options)
    readable, reasons = {}, []
    for name, kind in FORMATS.items():
        if session.task.name in kind.tasks:
            try:
                readable[name] = _read_export(session, folder, options | {"name": name})
            except InputError as error:
                reasons.append(f"\n  {name}: {error}")
    if len(readable) > 1:
        raise InputError(f"{folder} could be {' or '.join(readable)}. Say which, with dataset=.")
    if not readable:
        raise InputError(f"No format reads {folder} for {session.task.name}:{''.join(reasons)}")
    return readable.popitem()[1]


def _read_export(session: Session, folder: Path, options: Mapping[str, Any]) -> Benchmark:
    if (name := options["name"]) not in FORMATS:
        raise InputError(f"There is no dataset={name} for a folder. {suggest(name, FORMATS)}")
    defaults: Any = OmegaConf.to_container(read_choice("dataset", name).dataset)
    values = overridden(defaults, {**options, "images": folder, "pool_size": 0})
    arguments = {key: v for key, v in values.items() if key not in DatasetSettings.model_fields}
    benchmark = instantiate(arguments, "dataset", with_source=False, task=session.task.name)
    require_no_faults(benchmark.scored)
    _require_classes(benchmark.classes, session.model.classes)
    return benchmark
