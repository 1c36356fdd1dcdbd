"""Labelled images from Python, as a benchmark: a folder of any format, or pairs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from torch.utils.data import ConcatDataset, Subset

from tta.config.compose import overridden
from tta.config.files import read_choice
from tta.config.instantiate import instantiate
from tta.config.schema import Dataset as DatasetSettings
from tta.data.custom import FORMATS
from tta.data.in_memory import require_indexable, samples_of
from tta.data.pixels.raster import Range
from tta.data.samples import Benchmark, Label, Size, require_no_faults
from tta.engine.session import Session
from tta.models.adapter import Adapter
from tta.tasks.class_mapping import require_classes
from tta.utils.errors import InputError, some, suggest

LABEL_KEYS = ("label", "target", "mask")  # Where an item that is a dictionary holds its label.


def takes_order(classes: Sequence[str], numbers: Sequence[str], is_ordered: bool) -> bool:
    """Whether a model whose classes are mere `numbers` has a dataset's, in the dataset's order."""
    if tuple(classes) == tuple(numbers):
        return False
    if set(classes) == set(numbers):
        raise InputError(
            f"The classes {some(classes)} could be the model's numbers, or its outputs in this "
            "order. Give them in the order of its outputs, as class_names=[...]."
        )
    return is_ordered and len(classes) == len(numbers)


def _require_match(benchmark: Benchmark, model: Adapter, is_named: bool) -> None:
    if is_named or not takes_order(benchmark.classes, model.classes, benchmark.ordered):
        require_classes(benchmark.classes, model.classes, renaming="class_names=[...]")


def of_pairs(session: Session, items: Any, bounds: Range | None, is_named: bool) -> Benchmark:
    """A label is in the model's own numbers or names, unless its dataset numbers the classes."""
    require_indexable(items, "labelled")
    model, fetched = session.model, _FetchedOnce(items)
    classes = _numbered_classes(items) or model.classes

    def label_of(position: int, size: Size) -> Label:
        return session.task.from_python(fetched.take(position), size, classes, model.first_label)

    samples = samples_of(fetched, range(len(items)), bounds, label_of)
    benchmark = Benchmark(model.task, classes, [], [], samples)
    _require_match(benchmark, model, is_named)
    return benchmark


def _numbered_classes(items: Any) -> tuple[str, ...]:
    """Those of a dataset such as `ImageFolder`. With a `target_transform` they do not hold."""
    if isinstance(items, Subset):
        return _numbered_classes(items.dataset)
    if isinstance(items, ConcatDataset):
        first, *others = map(_numbered_classes, items.datasets)
        if any(classes != first for classes in others):
            raise InputError("The parts of this ConcatDataset number their classes differently.")
        return first
    if getattr(items, "target_transform", None):
        return ()
    numbers: dict[str, int] = getattr(items, "class_to_idx", {})
    return tuple(sorted(numbers, key=numbers.__getitem__))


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


def of_folder(
    session: Session, folder: Path, dataset: str | Mapping[str, Any] | None, is_named: bool
) -> Benchmark:
    if not folder.is_dir():
        raise InputError(f"labelled={folder.absolute()} is not a folder.")
    options = {"name": dataset} if isinstance(dataset, str) else dict(dataset or {})
    if "name" in options:
        return _read_export(session, folder, options, is_named)
    readable, reasons = {}, []
    for name, kind in FORMATS.items():
        if session.task.name in kind.tasks:
            try:
                readable[name] = _read_export(session, folder, options | {"name": name}, is_named)
            except InputError as error:
                reasons.append(f"\n  {name}: {error}")
    if len(readable) > 1:
        raise InputError(f"{folder} could be {' or '.join(readable)}. Say which, with dataset=.")
    if not readable:
        raise InputError(f"No format reads {folder} for {session.task.name}:{''.join(reasons)}")
    return readable.popitem()[1]


def _read_export(
    session: Session, folder: Path, options: Mapping[str, Any], is_named: bool
) -> Benchmark:
    if (name := options["name"]) not in FORMATS:
        raise InputError(f"There is no dataset={name} for a folder. {suggest(name, FORMATS)}")
    if "pixel_range" in options:
        raise InputError("Give pixel_range= as an argument of its own.")
    defaults: Any = OmegaConf.to_container(read_choice("dataset", name).dataset)
    values = overridden(defaults, {**options, "images": folder, "pool_size": 0})
    arguments = {key: v for key, v in values.items() if key not in DatasetSettings.model_fields}
    benchmark = instantiate(arguments, "dataset", with_source=False, task=session.task.name)
    require_no_faults(benchmark.scored)
    _require_match(benchmark, session.model, is_named)
    return benchmark
