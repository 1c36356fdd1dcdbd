"""What a method gets beyond the model and unlabelled images: exactly what it declares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from tta.data.checks import require_no_faults
from tta.data.decoding import decode
from tta.data.folders import ImageFinder
from tta.data.images import Images, resize, size_of
from tta.data.pixel_range import PixelRange
from tta.data.samples import Label, Sample
from tta.methods.base import Method
from tta.protocols.base import Trial
from tta.protocols.classes import rename


@dataclass(frozen=True)
class Unlabelled:
    """Images that are read as they are needed, and offer no labels."""

    count: int
    read: Callable[[int], Tensor]

    @classmethod
    def of(cls, images: Images) -> "Unlabelled":
        return cls(len(images), images.__getitem__)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Tensor:
        return self.read(index)


def granted(trial: Trial, method: Method, pool: Images | None = None) -> dict[str, Any]:
    benchmark = trial.benchmark
    source = Images(trial.split.source, trial.resolution, pixel_range=trial.source_pixel_range)
    grants: dict[str, Any] = {}
    if "source_data" in method.uses:
        names = benchmark.source_classes, method.model.classes
        grants = {"source_data": source, "source_labels": partial(_label, source, *names)}
    if pool is not None and "target_labels" in method.uses:
        names = benchmark.classes, method.model.classes
        grants["target_labels"] = [_label(pool, *names, index) for index in range(len(pool))]
    for side, folder in method.translations().items():
        originals = source if side == "source" else pool
        assert originals is not None
        grants[f"translated_{side}"] = _translated(originals, folder)
    return grants


def _label(images: Images, old: Any, new: Any, index: int) -> Label:
    return rename(images.target(index), old, new)


def _translated(originals: Images, folder: Path) -> Unlabelled:
    """The files that have the originals' stems. Any others, such as scored scenes, are not read."""
    finder = ImageFinder(folder)
    found = [finder.find(s.name.rpartition(".")[0], "A translation") for s in originals.samples]
    require_no_faults(Sample(folder, name, fault) for name, fault in found if fault)
    paths = [folder / name for name, _ in found]
    pixel_range = PixelRange(None, paths, decode)

    def read(index: int) -> Tensor:
        return resize(pixel_range.to_rgb(decode(paths[index])), size_of(originals[index]))

    return Unlabelled(len(originals), read)
