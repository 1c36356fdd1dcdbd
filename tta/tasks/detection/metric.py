"""Average precision and calibration error."""

from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from tta.data.samples import Benchmark, Boxes, Size
from tta.tasks.class_mapping import names_of
from tta.tasks.detection.average_precision import Record, average_precision, coco_records
from tta.tasks.detection.calibration import MIN_SCORE, are_correct, are_ignored, detection_ece
from tta.tasks.metric import Metric, confidence_bins


@dataclass
class AveragePrecision(Metric):
    targets: list[Record] = field(default_factory=list)
    detections: list[Record] = field(default_factory=list)
    # For each image, its detections' scores, classes and correctness.
    outcomes: list[tuple[Tensor, Tensor, Tensor]] = field(default_factory=list)

    @classmethod
    def of(cls, prediction: Boxes, target: Boxes, image_id: int, size: Size, classes: int) -> Self:
        judged = prediction[~are_ignored(prediction, target)]
        is_correct, is_shown = are_correct(judged, target), judged.scores >= MIN_SCORE
        return cls(
            coco_records(target, size, image_id, range(classes)),
            coco_records(prediction, size, image_id, range(classes)),
            [(judged.scores, judged.labels, is_correct)],
            bins=confidence_bins(judged.scores[is_shown].numpy(), is_correct[is_shown].numpy()),
        )

    def scores(self, benchmark: Benchmark) -> dict[str, Any]:
        categories = dict(enumerate(names_of(benchmark)))
        scores = average_precision(self.targets, self.detections, categories)
        outcomes = (torch.cat(column).numpy() for column in zip(*self.outcomes, strict=True))
        return scores | {"dece": detection_ece(*outcomes)}
