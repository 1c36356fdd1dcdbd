"""Detection. A label is `Boxes`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from tta.data.formats.objects import checked_boxes
from tta.data.images import Images
from tta.data.samples import Benchmark, Boxes, Size, mirror
from tta.tasks.agreement import Agreement, GuardLimits
from tta.tasks.base import Task
from tta.tasks.detection.agreement import BoxAgreement
from tta.tasks.detection.metric import AveragePrecision
from tta.tasks.detection.picture import boxes_panel
from tta.tasks.detection.tally import PrecisionTally
from tta.tasks.detection.writer import CocoWriter
from tta.tasks.writer import Writer
from tta.utils.errors import InputError


class Detection(Task[Boxes]):
    name = "detection"
    usual_architecture = "faster_rcnn"
    unit = "objects"
    metric = AveragePrecision
    tally = PrecisionTally
    headline = "ap50"
    per_class = "ap50_per_class"
    guard_limits = GuardLimits(
        probes=16,
        counted="objects",
        min_diversity=0.7,  # Duplicates may go.
        min_kept=0.7,
        min_consistency=0.62,
        trusts_collapsed_source=True,
    )
    panel_caption = "True positives are green, and false positives red and dashed."

    def writer(self, folder: Path, benchmark: Benchmark, images: Images) -> Writer:
        return CocoWriter(folder, benchmark, images)

    def agreement(self, original: Sequence[Boxes], augmented: Sequence[Boxes]) -> Agreement:
        return BoxAgreement(original, augmented)

    def reference(self, prediction: Boxes, probs: Tensor) -> Boxes:
        return prediction[prediction.scores >= 0.5]

    def class_counts(self, label: Boxes) -> Counter[int]:
        return Counter(label.labels.masked_fill(label.crowd, -1).tolist())

    def _renumber(self, label: Boxes, table: Tensor) -> Boxes:
        labels = table[label.labels]
        return replace(label, labels=labels)[labels >= 0]

    def flip(self, label: Boxes) -> Boxes:
        return replace(label, xyxy=mirror(label.xyxy))

    def crop(self, label: Boxes, corner: tuple[int, int], size: Size, image_size: Size) -> Boxes:
        """Boxes are clipped to the window, and those left with no area are dropped."""
        xyxy = (label.pixels(image_size) - torch.tensor(corner * 2)) / torch.tensor(size * 2)
        return replace(label, xyxy=xyxy.clamp(0, 1)).with_area()

    def panel(
        self, image: Tensor, label: Boxes, target: Boxes, classes: Sequence[str]
    ) -> Image.Image:
        return boxes_panel(image, label, target, classes)

    def to_json(self, label: Boxes) -> Any:
        return {name: values.tolist() for name, values in vars(label).items()}

    def from_json(self, value: Any) -> Boxes:
        return Boxes(
            torch.tensor(value["xyxy"]).reshape(-1, 4),
            torch.tensor(value["labels"], dtype=torch.int64),
            torch.tensor(value["scores"]),
            torch.tensor(value["crowd"], dtype=torch.bool),
        )

    def to_python(
        self, logits: Tensor, labels: Iterable[Boxes], sizes: Sequence[Size], first: int
    ) -> list[dict[str, Tensor]]:
        return [
            {"boxes": boxes.pixels(size), "labels": boxes.labels + first, "scores": boxes.scores}
            for boxes, size in zip(labels, sizes, strict=True)
        ]

    def from_python(self, value: Any, size: Size, classes: Sequence[str], first: int) -> Boxes:
        """torchvision's form: `boxes` as xyxy pixels, `labels`, and perhaps `iscrowd`."""
        expected = "A label must be a dictionary of `boxes`, as xyxy pixels, and their `labels`."
        if not isinstance(value, Mapping):
            raise InputError(expected)
        box_format = getattr(value.get("boxes"), "format", None)
        if box_format is not None and box_format.name != "XYXY":
            raise InputError(f"{expected} These boxes are {box_format.name}.")
        try:
            boxes = torch.as_tensor(value["boxes"]).reshape(-1, 4).tolist()
            labels = [int(label) - first for label in value["labels"]]
            crowds = map(bool, value.get("iscrowd", [False] * len(labels)))
            objects = list(zip(boxes, labels, crowds, strict=True))
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(expected) from error
        for label in labels:
            if not 0 <= label < len(classes):
                raise InputError(
                    f"A box has the label {label + first}, but the model's are {first} to "
                    f"{first + len(classes) - 1}."
                )
        return checked_boxes(objects, size, "A label")
