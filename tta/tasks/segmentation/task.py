"""Segmentation. A label is an `(H, W)` mask of class indices, or `IGNORE`."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from tta.data.formats.id_masks import IdTable, read_mask
from tta.data.images import Images, check_frame, resize_mask
from tta.data.samples import IGNORE, Benchmark, Size
from tta.tasks.agreement import Agreement, GuardLimits
from tta.tasks.base import Task
from tta.tasks.pictures import Colour, from_base64, to_base64
from tta.tasks.segmentation import picture
from tta.tasks.segmentation.agreement import MaskAgreement
from tta.tasks.segmentation.metric import MeanIoU
from tta.tasks.segmentation.tally import IoUTally
from tta.tasks.segmentation.writer import MaskWriter
from tta.tasks.writer import Writer
from tta.utils.errors import InputError


class Segmentation(Task[Tensor]):
    name = "segmentation"
    usual_architecture = "drn"
    unit = "pixels"
    metric = MeanIoU
    tally = IoUTally
    headline = "miou"
    per_class = "iou_per_class"
    guard_limits = GuardLimits(
        probes=16, counted="classes", min_diversity=0.9, min_kept=0.55, min_consistency=0.42
    )

    def writer(self, folder: Path, benchmark: Benchmark, images: Images) -> Writer:
        return MaskWriter(folder, benchmark, images)

    def agreement(self, original: Sequence[Tensor], augmented: Sequence[Tensor]) -> Agreement:
        return MaskAgreement(original, augmented)

    def class_counts(self, label: Tensor) -> Counter[int]:
        counts = enumerate(label.flatten().bincount().tolist())
        return Counter({-1 if index == IGNORE else index: n for index, n in counts if n})

    def problem_with(self, counts: Counter[int], classes: Sequence[str]) -> str | None:
        present = [index for index in counts if index >= 0]
        if len(present) == 1 < len(classes) and counts[-1]:
            return (
                f"The foreground has no pixels: the masks hold one class and {IGNORE}, which "
                "is ignored. If it is a class, set dataset.classes='{0:background,255:object}', or "
                "in Python give the mask that class's number."
            )
        return super().problem_with(counts, classes)

    def _renumber(self, label: Tensor, table: Tensor) -> Tensor:
        lookup = torch.full((IGNORE + 1,), IGNORE, dtype=torch.uint8)
        lookup[: len(table)] = table.where(table >= 0, IGNORE)
        return lookup[label.long()]

    def resize(self, label: Tensor, size: Size) -> Tensor:
        return resize_mask(label, size)

    def flip(self, label: Tensor) -> Tensor:
        return label.flip(-1)

    def crop(self, label: Tensor, corner: tuple[int, int], size: Size, image_size: Size) -> Tensor:
        (left, top), (width, height) = corner, size
        return label[top : top + height, left : left + width]

    def panel(
        self, image: Tensor, label: Tensor, target: Tensor, classes: Sequence[str]
    ) -> Image.Image:
        return picture.mask_panel(image, label)

    def class_colours(self, classes: Sequence[str]) -> Mapping[str, Colour]:
        if len(classes) > len(picture.PALETTE):
            return {}  # The colours repeat.
        return dict(zip(classes, picture.PALETTE, strict=False))

    def draw_legend(
        self,
        draw: ImageDraw.ImageDraw,
        corner: tuple[int, int],
        label: Tensor,
        classes: Sequence[str],
    ) -> None:
        picture.draw_legend(draw, corner, label, classes)

    def to_json(self, label: Tensor) -> Any:
        return to_base64(Image.fromarray(label.numpy()), "PNG")

    def from_json(self, value: Any) -> Tensor:
        return from_base64(value)

    def to_python(
        self, logits: Tensor, labels: Iterable[Tensor], sizes: Sequence[Size], first: int
    ) -> list[Tensor]:
        return list(labels)

    def from_python(self, value: Any, size: Size, classes: Sequence[str], first: int) -> Tensor:
        """A file, PIL image, array or tensor of the model's class numbers."""
        if isinstance(value, str | os.PathLike):
            value = read_mask(Path(value).expanduser(), size)
        ids = np.asarray(value.cpu() if isinstance(value, Tensor) else value)
        ids = ids[0] if ids.ndim == 3 and len(ids) == 1 else ids
        if ids.ndim != 2 or ids.dtype.kind not in "biu":
            raise InputError(
                f"A mask must be (H, W) class numbers, but one is {ids.dtype} of shape {ids.shape}."
            )
        check_frame("A mask", (ids.shape[1], ids.shape[0]), size)
        advice = f"The model has {len(classes)} classes, and {IGNORE} is ignored."
        table = IdTable({index: index for index in range(len(classes))}, [IGNORE], advice)
        return table.convert(ids.astype(np.int64), "A mask")
