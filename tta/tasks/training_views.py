"""Labelled images as supervised training sees them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tta.data.images import Images, size_of
from tta.data.samples import Label, Size
from tta.data.transforms import Scales, coin, rescale, uniform
from tta.tasks.base import Task


class Targets:
    """Each image's label at the working size, kept for as long as the image is."""

    def __init__(self, task: Task[Any], images: Images) -> None:
        self.task, self.images = task, images
        self._kept: dict[int, Label] = {}

    def __getitem__(self, index: int) -> Label:
        if index in self._kept:
            return self._kept[index]
        size = self.images.resolution.fit(self.images.original_size(index))
        target = self.task.resize(self.images.label(index), size)
        if self.images.is_cached(index):
            self._kept[index] = target
        return target


def labelled_views(
    task: Task[Any],
    batch: Sequence[tuple[Tensor, Label]],
    scales: Scales,
    crop_size: Size | None = None,
) -> tuple[list[Tensor], list[Label]]:
    """Rescale a batch by one random factor, then flip and crop each image with its label."""
    scale = uniform(scales)
    images, labels = [], []
    for image, label in batch:
        image = rescale(image, scale)
        label = task.resize(label, size_of(image))
        if coin():
            image, label = image.flip(-1), task.flip(label)
        if crop_size:
            width, height = map(min, crop_size, size_of(image))
            left = int(torch.randint(image.shape[2] - width + 1, ()))
            top = int(torch.randint(image.shape[1] - height + 1, ()))
            label = task.crop(label, (left, top), (width, height), size_of(image))
            image = image[:, top : top + height, left : left + width]
        images.append(image)
        labels.append(label)
    return images, labels
