"""What torchvision's detectors share: their transform, and the form of their targets."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torchvision.models.detection.image_list import ImageList

from tta.data.images import Resolution
from tta.data.samples import Boxes, Size
from tta.models.adapters.detection import PyramidDetector


class TorchvisionDetector(PyramidDetector):
    def __init__(self, network: Any, classes: Sequence[str]) -> None:
        transform = network.transform
        super().__init__(network, classes, transform.image_mean, transform.image_std)
        self.stride = transform.size_divisible

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        transform = self.network.transform
        if size:
            return Resolution(size, longest_side)
        return Resolution(transform.fixed_size or transform.min_size[-1], transform.max_size)

    def _image_list(self, padded: Tensor, shapes: list[tuple[int, int]]) -> ImageList:
        return ImageList(padded, shapes)

    def _targets(self, labels: Sequence[Boxes], size: Size) -> list[dict[str, Tensor]]:
        return [
            {"boxes": boxes.pixels(size), "labels": boxes.labels + self.first_label}
            for boxes in map(Boxes.trainable, labels)
        ]
