"""The interface between methods and model families."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from tta.data.images import Resolution
from tta.data.samples import Label, Size, TaskName
from tta.models.heads import Head
from tta.models.norms import batch_norms, convert_norms
from tta.models.rows import Rows
from tta.models.runtime.batching import ImageCounter, normalised, run_batches
from tta.models.runtime.copying import computed_weights, disable_bias_caches
from tta.models.stages import stages_by_name
from tta.tasks.classification.words import in_words
from tta.utils.errors import InputError

Colours = Literal["rgb", "bgr", "grey"]
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Adapter(nn.Module, ABC):
    """Wraps a `network`, which keeps its own library's class and weight names.

    Images are `(3, H, W)` uint8 RGB tensors of any size, on any device. What only some families
    can do is in `capabilities.py`.
    """

    task: ClassVar[TaskName]
    family: str = "other"  # Selects the values in `conf/tuned/`.
    located: ClassVar[bool] = True  # Whether a row has a place, which paired views must keep.
    first_label: ClassVar[int] = 0  # The number by which its own library knows its first class.
    multi_label = False  # Whether an image may have any number of classes, each with a sigmoid.

    # How the network takes its batches.
    colours: Colours = "rgb"  # Unless grey, `mean` and `std` are RGB.
    layout = torch.channels_last  # The faster one, but a network that calls `view` cannot have it.
    max_batch_size: int | None = None
    max_pixels = math.inf  # Of a batch whose activations are all kept for the backward pass.
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        super().__init__()
        self.original_keys = list(network.state_dict())  # Before its norm layers are converted.
        self.network: Any = convert_norms(network)
        disable_bias_caches(network)
        self.classes = tuple(classes)
        self.descriptions: dict[str, str] = {}  # Words for class names that are mere ids.
        self.attached = nn.ModuleDict()  # Modules that a method added, by kind.
        self.dtype = torch.float32  # Of the heavy parts.
        self.counter = ImageCounter()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(-1, 1, 1), persistent=False)
        for module in self.modules():
            module.training = False

    # What a method calls.

    def forward(self, images: Sequence[Tensor], like: Rows | None = None) -> Rows:
        """The inference path, with gradients.

        With `like`, row i of the result describes the same region or object as row i of `like`.
        """
        wanted = None if like is None else like.split()

        def run(part: slice, pixels: Tensor) -> Rows:
            return self._forward(pixels, None if wanted is None else Rows.join(wanted[part]))

        return Rows.join(run_batches(self, images, run))

    def encode(self, images: Sequence[Tensor]) -> list[Tensor]:
        """The encoder's output for each image, as `(locations, channels)`."""
        features: list[Tensor] = []
        for _, pixels in normalised(self, images):
            maps = [level.flatten(2).transpose(1, 2) for level in self._encode(pixels)]
            features += torch.cat(maps, 1).unbind()
        return features

    def loss(self, images: Sequence[Tensor], targets: Sequence[Label]) -> Tensor:
        """The family's own supervised loss."""

        def run(part: slice, pixels: Tensor) -> Tensor:
            on_device = [target.to(self.device) for target in targets[part]]
            return self._loss(pixels, on_device) * len(pixels)

        return torch.stack(run_batches(self, images, run)).sum() / len(images)

    # What every adapter implements. Pixels come normalised, and all of one size.

    @abstractmethod
    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows: ...

    @abstractmethod
    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        """Feature maps with equal channel counts, and no padding."""

    @abstractmethod
    def decode(self, rows: Rows, size: Size) -> Label:
        """Turn one image's rows into a class, detections, or a mask of the given size."""

    @abstractmethod
    def encoder(self) -> nn.Module:
        """The part whose output `encode` returns; the rest of the network is the head."""

    @abstractmethod
    def class_layer(self) -> Any:
        """The last layer before the logits."""

    # What an adapter may override.

    def _loss(self, pixels: Tensor, targets: Sequence[Any]) -> Tensor:
        raise InputError(f"{type(self).__name__} has no supervised loss.")

    def predict(self, images: Sequence[Tensor]) -> Iterator[Rows]:
        """Each image's rows as a frozen model is scored on them."""
        yield from self(images).split()

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        """How a file's pixels become this model's input."""
        if size is None:
            raise InputError("This model has no input size of its own. Set image_size.")
        return Resolution(size, longest_side)

    def head(self) -> Head:
        return Head(self.class_layer(), len(self.classes), self.device)

    def stages(self) -> Sequence[nn.Module]:
        """The backbone's stages that end at strides 4, 8 and 16 in a plain ResNet."""
        return stages_by_name(self.network)

    def heavy_modules(self) -> Sequence[nn.Module]:
        """The parts that may run in reduced precision. Box regression and scores may not."""
        return []

    def class_words(self) -> list[str]:
        """The first of each class's synonyms, as in ImageNet's `tench, Tinca tinca`."""
        names = (in_words(self.descriptions.get(name, name)) for name in self.classes)
        return [name.partition(",")[0].replace("_", " ").strip() for name in names]

    def rename_classes(self, names: Sequence[str]) -> None:
        if len(names) != len(self.classes):
            raise InputError(
                f"{len(names)} class names were given, but the model has {len(self.classes)} "
                "classes. Correct checkpoint_classes, or class_names in Python."
            )
        self.classes = tuple(names)

    # As an nn.Module.

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def train(self, mode: bool = True) -> Self:
        """Switch dropout. Norm layers have their own switch, `norms.batch_statistics`."""
        norms = [(norm, norm.training) for norm in batch_norms(self).values()]
        super().train(mode)
        for norm, training in norms:
            norm.training = training
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo.update(computed_weights(self) | memo)
        copy = memo[id(self)] = type(self).__new__(type(self))
        copy.__setstate__(deepcopy(self.__getstate__(), memo))
        return copy
