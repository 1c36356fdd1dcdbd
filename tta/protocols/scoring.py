"""Scoring a frozen model, one image at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from tta.batches import in_order
from tta.data.images import Images
from tta.data.samples import Benchmark, Boxes, Label
from tta.files import atomic, write_json
from tta.metrics.boxes import Record, average_precision, coco_records
from tta.metrics.calibration import MIN_SCORE, are_correct, detection_ece
from tta.metrics.masks import confusion, intersection_over_union
from tta.models.adapter import Adapter
from tta.protocols.classes import rename

HEADLINE = {"detection": "ap50", "segmentation": "miou"}
EXAMPLES = 4


class BoxScorer:
    def __init__(self, benchmark: Benchmark, folder: Path | None) -> None:
        ids = benchmark.category_ids or range(1, len(benchmark.classes) + 1)
        self.categories = dict(zip(ids, benchmark.classes, strict=True))
        self.folder = folder
        self.truth: list[Record] = []
        self.found: list[Record] = []
        self.outcomes: list[tuple[Tensor, Tensor, Tensor]] = []

    def add(self, images: Images, index: int, found: Boxes, truth: Boxes) -> None:
        frame = (images.original_size(index), index + 1, list(self.categories))
        self.truth += coco_records(truth, *frame)
        self.found += coco_records(found, *frame)
        self.outcomes.append((found.scores, found.labels, are_correct(found, truth)))

    def finish(self) -> dict[str, Any]:
        if self.folder:
            write_json(self.folder / "predictions.json", self.found, indent=None)
        outcomes = (torch.cat(column).numpy() for column in zip(*self.outcomes, strict=True))
        scores = average_precision(self.truth, self.found, self.categories)
        return scores | {"dece": detection_ece(*outcomes)}


class MaskScorer:
    def __init__(self, benchmark: Benchmark, folder: Path | None) -> None:
        self.classes, self.folder = benchmark.classes, folder
        self.counts = torch.zeros(len(self.classes), len(self.classes) + 1, dtype=torch.int64)

    def add(self, images: Images, index: int, found: Tensor, truth: Tensor) -> None:
        self.counts += confusion(truth, found, len(self.classes))
        if self.folder:
            with atomic(self.folder / f"predictions/{images.samples[index].path.stem}.png") as path:
                Image.fromarray(found.numpy()).save(path, compress_level=1)

    def finish(self) -> dict[str, Any]:
        return intersection_over_union(self.counts, self.classes)


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    examples: dict[int, Label]  # Predictions for evenly spaced images, for the run's picture.
    class_counts: Counter[int]  # Predicted pixels, or confident detections, of each class.


@torch.no_grad()
def predict(model: Adapter, images: Images, batch_size: int) -> Iterator[Label]:
    """Each image's prediction, with masks at the size of the file."""
    batches = in_order(images, batch_size, "Scoring")
    for index, rows in enumerate(chain.from_iterable(model(batch).split() for batch in batches)):
        yield model.decode(rows, images.original_size(index)).to("cpu")


def evaluate(
    model: Adapter,
    benchmark: Benchmark,
    images: Images,
    batch_size: int,
    folder: Path | None = None,
) -> Evaluation:
    """Score a model, and write its predictions into `folder` if one is given."""
    scorer: Any = (BoxScorer if benchmark.task == "detection" else MaskScorer)(benchmark, folder)
    shown = {(2 * step + 1) * len(images) // (2 * EXAMPLES) for step in range(EXAMPLES)}
    examples, class_counts = {}, Counter[int]()
    for index, prediction in enumerate(predict(model, images, batch_size)):
        found = rename(prediction, model.classes, benchmark.classes)
        scorer.add(images, index, found, images.label(index))
        labels = found.labels[found.scores >= MIN_SCORE] if isinstance(found, Boxes) else found
        class_counts += Counter(dict(enumerate(labels.flatten().bincount().tolist())))
        if index in shown:
            examples[index] = found
    return Evaluation(scorer.finish(), examples, class_counts)
