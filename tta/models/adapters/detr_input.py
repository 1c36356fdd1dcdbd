"""What a DETR's image processor does to an image: resizing, scaling and padding."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from transformers.image_transforms import get_size_with_aspect_ratio

from tta.data.images import Resolution, size_of
from tta.data.samples import Size
from tta.models.inspection.preprocessing import Preprocessed
from tta.models.io import transformers_files
from tta.utils.errors import InputError


@dataclass(frozen=True)
class ProcessorResize(Resolution):
    """With the rounding of transformers' image processors."""

    def fit(self, original: Size) -> Size:
        if not isinstance(self.size, int):
            return self.size
        height, width = get_size_with_aspect_ratio(original[::-1], self.size, self.longest_side)
        return max(1, width), max(1, height)


def saved_processor(name: str) -> Any:
    """The image processor of a folder or hub name, or None if the model was saved without one."""
    try:
        return transformers_files.load_processor(name) if name else None
    except InputError:
        if (Path(name) / "preprocessor_config.json").is_file():
            raise
        return None


def scaling_of(processor: Any) -> tuple[list[float], list[float]]:
    """The mean and deviation that have the processor's effect on pixels from 0 to 1."""
    white = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    mean, std = (torch.tensor(values, dtype=torch.float64).flatten() for values in (mean, std))
    return (mean / white).tolist(), (std / white).tolist()


def resolution_of(processor: Any) -> Resolution:
    """The usual kinds of resizing are done here, which is faster, and others by the processor."""
    size = processor.size
    if processor.do_resize and processor.resample == Image.Resampling.BILINEAR:
        if size.get("shortest_edge"):
            return ProcessorResize(size["shortest_edge"], size.get("longest_edge"))
        if size.get("height"):
            return ProcessorResize((size["width"], size["height"]))
    return Preprocessed.of(transformers_files.changed(processor, do_pad=False, do_normalize=False))


def canvas_of(processor: Any) -> Size | None:
    """The size that every image is padded to. The model has learnt its boxes as shares of that."""
    size = processor.pad_size if processor.do_pad else None
    return (size["width"], size["height"]) if size else None


def padded(pixels: Tensor, canvas: Size) -> tuple[Tensor, Tensor]:
    """A batch on the canvas, which grows to hold an enlarged view, and the mask of its pixels."""
    width, height = size_of(pixels)
    scale = max(1, width / canvas[0], height / canvas[1])
    margins = 0, math.ceil(scale * canvas[0]) - width, 0, math.ceil(scale * canvas[1]) - height
    return F.pad(pixels, margins), F.pad(torch.ones_like(pixels[:, 0], dtype=torch.long), margins)
