"""What every reader returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from tta.data.pixels.raster import Raster
from tta.utils.errors import InputError

TaskName = Literal["classification", "detection", "segmentation"]
DenseTaskName = Literal["detection", "segmentation"]
Size = tuple[int, int]  # Width and height, in pixels.
IGNORE = 255  # The mask value of pixels that are neither trained on nor scored.


@dataclass(frozen=True)
class Boxes:
    """The objects of one image, labelled or detected.

    `xyxy` is `(N, 4)` in fractions of the image's width and height, so it survives resizing.
    Labels score 1. A `crowd` box marks a region where detections are not counted, and which is
    no background in training.
    """

    xyxy: Tensor
    labels: Tensor
    scores: Tensor
    crowd: Tensor

    @classmethod
    def detected(cls, xyxy: Tensor, labels: Tensor, scores: Tensor) -> "Boxes":
        return cls(xyxy, labels, scores, torch.zeros_like(labels, dtype=torch.bool))

    @classmethod
    def labelled(cls, objects: Sequence[tuple[Sequence[float], int, bool]], size: Size) -> "Boxes":
        """From `(xyxy in pixels, class index, crowd)` triples."""
        pixels = torch.tensor([box for box, _, _ in objects], dtype=torch.float32).reshape(-1, 4)
        return cls(
            (pixels / torch.tensor(size * 2)).clamp(0, 1),
            torch.tensor([label for _, label, _ in objects], dtype=torch.int64),
            torch.ones(len(objects)),
            torch.tensor([crowd for _, _, crowd in objects], dtype=torch.bool),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, keep: Tensor) -> "Boxes":
        return Boxes(self.xyxy[keep], self.labels[keep], self.scores[keep], self.crowd[keep])

    def to(self, device: torch.device | str) -> "Boxes":
        return Boxes(*(value.to(device) for value in vars(self).values()))

    def pixels(self, size: Size) -> Tensor:
        return self.xyxy * self.xyxy.new_tensor(size * 2)

    def with_area(self) -> "Boxes":
        return self[(self.xyxy[:, 2:] - self.xyxy[:, :2] > 1e-4).all(1)]

    def trainable(self) -> "Boxes":
        """Without crowds, and without boxes that have no area."""
        return self[~self.crowd].with_area()

    def in_crowd(self, xyxy: Tensor) -> Tensor:
        """`(M,)`: whether most of each of these boxes lies within one crowd region."""
        crowds = self.xyxy[self.crowd]
        starts = torch.maximum(xyxy[:, None, :2], crowds[:, :2])
        ends = torch.minimum(xyxy[:, None, 2:], crowds[:, 2:])
        areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(1, keepdim=True)
        return ((ends - starts).clamp(min=0).prod(2) > areas / 2).any(1)


@dataclass(frozen=True, slots=True)
class Category:
    """The class of a whole image, labelled or predicted."""

    index: int
    score: float = 1.0
    name: str | None = None  # What the model calls a prediction, which the dataset may not know.
    # A multi-label model's probability for each of its own classes. `index` is the likeliest.
    probabilities: tuple[float, ...] | None = None

    def classes(self) -> dict[int, float]:
        """Each predicted class and its score. A multi-label model may have several, or none."""
        if self.probabilities is None:
            return {self.index: self.score}
        ranked = sorted(enumerate(self.probabilities), key=lambda pair: -pair[1])
        return {index: score for index, score in ranked if score > 0.5}

    def to(self, device: torch.device | str) -> "Category":
        return self


Label = Category | Boxes | Tensor  # A mask is `(H, W)` and holds class indices or IGNORE.


def mirror(xyxy: Tensor) -> Tensor:
    """Fractional boxes as they lie in the image flipped left to right."""
    left, top, right, bottom = xyxy.unbind(-1)
    return torch.stack([1 - right, top, 1 - left, bottom], -1)


@dataclass(frozen=True, slots=True)
class Fault:
    """Stands in for the label of a sample that is wrong, so that all of them can be listed."""

    message: str

    def __call__(self, size: Size) -> Label:
        raise InputError(self.message)


@dataclass(frozen=True, slots=True)
class Sample:
    """An image and its label, neither yet read."""

    folder: Path
    name: str  # The image's path within `folder`.
    label: Category | Callable[[Size], Label]  # The function takes the image's size.
    label_path: Path | None = None  # The file that the label comes from, if there is one.
    domain: str = "target"
    id: int | str | None = None  # The dataset's own id for the image.
    scene: Path | None = None  # What several images of one scene have in common.
    pixels: Callable[[], Raster] | None = None  # For an image that is no file of its own.
    corrupt: Callable[[Tensor], Tensor] | None = None  # Applied at the working size.
    page: int | None = None  # Of a file with several, from 1. The name then ends in `#page`.

    @property
    def path(self) -> Path:
        return self.folder / (self.name.rpartition("#")[0] if self.page else self.name)

    @property
    def file(self) -> Path:
        """The file that holds the pixels, which may hold other images too."""
        return self.label_path if self.pixels and self.label_path else self.path


@dataclass(frozen=True)
class Benchmark:
    """Labelled source images, a target pool to adapt on, and a disjoint scored set."""

    task: TaskName
    classes: Sequence[str]
    source: Sequence[Sample]
    pool: Sequence[Sample]
    scored: Sequence[Sample]
    category_ids: Sequence[int | str] | None = None  # The dataset's own, or else counted from 1.
    generated: bool = False
    labelled: bool = True  # Without labels nothing is scored, and the classes are the model's.
    metric: str | None = None  # The headline score, if it is not the task's usual one.
    cropped: bool = False  # Whether the images already had a classifier's centre crop.
    model_classes: Sequence[str] | None = None  # The source's, if it has more than are scored.
    ordered: bool = True  # Whether weights that name no classes can be taken to have this order.
    subsets: Mapping[str, Sequence[str]] = field(default_factory=dict)  # mIoUs over some classes.
    facts: Mapping[str, Any] = field(default_factory=dict)  # Fields for the result.
    files: Mapping[str, Any] = field(default_factory=dict)  # JSON for the run's folder, by name.
    notes: Sequence[str] = ()  # Warnings for the result.

    @property
    def source_classes(self) -> Sequence[str]:
        return self.model_classes or self.classes


def refuse(problems: Sequence[str], shown: int = 5) -> None:
    """Raise one error for all of them, if there are any."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems[:shown])
        more = "\ntta-data with the same options lists them all." if len(problems) > shown else ""
        raise InputError(f"The data has {len(problems)} problems:{listed}{more}")


def require_no_faults(samples: Iterable[Sample]) -> None:
    """Refuse what was found wrong in listing the files, without reading any."""
    refuse(list(dict.fromkeys(s.label.message for s in samples if isinstance(s.label, Fault))))


def files_of(samples: Iterable[Sample]) -> list[Path]:
    """The files that hold the samples' pixels and labels, each once."""
    return list(dict.fromkeys(path for s in samples for path in (s.file, s.label_path) if path))


def by_domain(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    domains: dict[str, list[Sample]] = {}
    for sample in samples:
        domains.setdefault(sample.domain, []).append(sample)
    return domains
