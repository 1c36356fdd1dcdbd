"""The interface between methods and model families."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized
from torch.utils.checkpoint import checkpoint

from tta.data.images import Resolution
from tta.data.samples import Label, Size, Task
from tta.errors import InputError
from tta.models.copying import computed_weights, disable_bias_caches
from tta.models.norms import Reached, batch_norms, convert_norms
from tta.models.precision import set_precision
from tta.models.rows import Rows

T = TypeVar("T")
Colours = Literal["rgb", "bgr", "grey"]
LINEAR_LAYERS = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d)
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, by which Pillow and OpenCV turn colours grey.
STAGE_NAMES = (
    ("layer1", "layer2", "layer3"),
    ("res2", "res3", "res4"),
    ("block1", "block2", "block3"),
    ("stage_1", "stage_2", "stage_3"),
)


class Seen:
    """Counts the images that a model and all its copies have run on."""

    images = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def with_features(
    layer: nn.Module, run: Callable[[Any], Tensor], inputs: Any
) -> tuple[Tensor, Tensor]:
    """What `run` gives, and what `layer` last got on the way."""
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        return run(inputs), seen[-1]


class Adapter(nn.Module, ABC):
    """Wraps a `network`, which keeps its own library's class and weight names.

    Images are `(3, H, W)` uint8 RGB tensors of any size, on any device. Neighbours of equal
    size run together and no image is padded to another's size, so an image's rows never depend
    on its batch.
    """

    task: ClassVar[Task]
    located: ClassVar[bool] = True  # Whether a row has a place, which paired views must keep.
    family: str = "other"  # Selects a method's defaults.
    first_label: ClassVar[int] = 0  # The number by which its own library knows its first class.
    layout = torch.channels_last  # The faster one, but a network that calls `view` cannot have it.
    streams = False  # Whether its rows are predictions, and not kept as a pool's pseudo-labels.
    most_pixels = math.inf  # Of a batch whose activations are all kept for the backward pass.
    colours: Colours = "rgb"  # The network's input channels. Unless grey, `mean` and `std` are RGB.
    multi_label = False  # Whether an image may have any number of classes, each with a sigmoid.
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
        self.native_names = list(network.state_dict())  # Before its norm layers are converted.
        self.network: Any = convert_norms(network)
        disable_bias_caches(network)
        self.classes = tuple(classes)
        self.descriptions: dict[str, str] = {}  # Words for class names that are mere ids.
        self.attached = nn.ModuleDict()  # Modules that a method added, by kind.
        self.one_at_a_time = False
        self.dtype = torch.float32  # Of the heavy parts.
        self.seen = Seen()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(-1, 1, 1), persistent=False)
        for module in self.modules():
            module.training = False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo.update(computed_weights(self) | memo)
        copy = memo[id(self)] = type(self).__new__(type(self))
        copy.__setstate__(deepcopy(self.__getstate__(), memo))
        return copy

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move to a device, channels-last, and run the heavy parts in `dtype`. Call it once."""
        self.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        self.dtype = dtype
        if device.type == "cpu":
            self._tune_for_cpu()
        if dtype != torch.float32:
            for module in self.heavy_modules():
                set_precision(module, device.type, dtype, reduced=True)
            set_precision(self.class_layer(), device.type, dtype, reduced=False)
        return self

    def _tune_for_cpu(self) -> None:
        """Replace weightless layers that are slow on a CPU by ones that give the same."""

    def train(self, mode: bool = True) -> Self:
        """Switch dropout. Norm layers have their own switch, `norms.batch_statistics`."""
        norms = [(norm, norm.training) for norm in batch_norms(self).values()]
        super().train(mode)
        for norm, training in norms:
            norm.training = training
        return self

    def forward(self, images: Sequence[Tensor], like: Rows | None = None) -> Rows:
        """The inference path, with gradients.

        With `like`, row i of the result describes the same region or object as row i of `like`.
        """
        wanted = None if like is None else like.split()

        def run(part: slice, pixels: Tensor) -> Rows:
            return self._forward(pixels, None if wanted is None else Rows.join(wanted[part]))

        return Rows.join(self._passes(images, run))

    def encode(self, images: Sequence[Tensor]) -> list[Tensor]:
        """The encoder's output for each image, as `(locations, channels)`."""
        features: list[Tensor] = []
        for _, pixels in self._batches(images):
            maps = [level.flatten(2).transpose(1, 2) for level in self._encode(pixels)]
            features += torch.cat(maps, 1).unbind()
        return features

    def predict(self, images: Sequence[Tensor]) -> Iterator[Rows]:
        """Each image's rows as a frozen model is scored on them."""
        yield from self(images).split()

    def stages(self) -> Sequence[nn.Module]:
        """The backbone's stages that end at strides 4, 8 and 16 in a plain ResNet."""
        modules = {
            name.rpartition(".")[2]: m for name, m in reversed([*self.network.named_modules()])
        }
        for names in STAGE_NAMES:
            if all(name in modules for name in names):
                return [modules[name] for name in names]
        raise InputError("This method reads a ResNet's or DRN's stages, and this model has none.")

    def read_stage(self, images: Sequence[Tensor], stage: int) -> list[Tensor]:
        """A stage's maps, for each run of equal sizes. The layers after it are not run."""
        maps: list[Tensor] = []

        def stop(module: nn.Module, inputs: Any, output: Tensor) -> None:
            maps.append(output.float())
            raise Reached

        with self.stages()[stage].register_forward_hook(stop):
            for _, pixels in self._batches(images):
                with suppress(Reached):
                    self._encode(pixels)
        return maps

    def instance_readers(self) -> Sequence[nn.Module]:
        """A detector's class and box layers, which take each instance's features."""
        raise NotImplementedError

    def export(self, folder: Path, resolution: Resolution) -> None:
        """Write the weights in the library's own format too, where that differs from ours."""

    def native_weights(self) -> dict[str, Tensor]:
        weights = self.network.state_dict()
        return {name: weights[name].cpu().contiguous() for name in self.native_names}

    def loss(self, images: Sequence[Tensor], targets: Sequence[Label]) -> Tensor:
        """The family's own supervised loss."""

        def run(part: slice, pixels: Tensor) -> Tensor:
            return self._loss(pixels, [own.to(self.device) for own in targets[part]]) * len(pixels)

        return torch.stack(self._passes(images, run)).sum() / len(images)

    def near(self, images: Sequence[Tensor]) -> list[Tensor]:
        """The images on the model's device, where they are then augmented too."""
        if self.device.type != "cuda":
            return list(images)
        pinned = (image if image.is_cuda else image.pin_memory() for image in images)
        return [image.to(self.device, non_blocking=True) for image in pinned]

    def stacked(self, images: Sequence[Tensor]) -> Iterator[tuple[slice, Tensor]]:
        """Each run of equal sizes: where it stands, and its pixels on the device."""
        start = 0
        groups = (list(group) for _, group in groupby(images, key=lambda image: image.shape))
        for group in ([image] for image in images) if self.one_at_a_time else groups:
            batch = torch.stack(self.near(group)).contiguous(memory_format=self.layout)
            yield slice(start, start + len(batch)), batch
            start += len(batch)

    def _batches(self, images: Sequence[Tensor]) -> Iterator[tuple[slice, Tensor]]:
        self.seen.images += len(images)
        for part, batch in self.stacked(images):
            if self.colours == "grey":
                batch = (batch * self.mean.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
            pixels = (batch - self.mean) / self.std
            yield part, pixels.flip(1) if self.colours == "bgr" else pixels

    def _passes(self, images: Sequence[Tensor], run: Callable[[slice, Tensor], T]) -> list[T]:
        """Beyond `most_pixels`, each image's activations are made again in the backward pass."""
        size = sum(image[0].numel() for image in images)
        if size <= self.most_pixels or len(images) == 1 or not torch.is_grad_enabled():
            return [run(part, pixels) for part, pixels in self._batches(images)]
        return [
            checkpoint(run, slice(number, number + 1), pixels, use_reentrant=False)
            for number, image in enumerate(images)
            for _, pixels in self._batches([image])
        ]

    def _confident(self, like: Rows | None, size: Size, threshold: float) -> list[Any] | None:
        """A detector's targets for `Rows.detection_loss`, if that loss is wanted."""
        if like is None or like.boxes is None or not torch.is_grad_enabled():
            return None
        found: list[Any] = [self.decode(rows, size) for rows in like.split()]
        return [boxes[boxes.scores > threshold] for boxes in found]

    def blueprint(self) -> dict[str, Any] | None:
        """The network's own config, if its library has one, to be saved with the weights."""
        return None

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        """How a file's pixels become this model's input."""
        if size is None:
            raise InputError("This model has no input size of its own. Set image_size.")
        return Resolution(size, longest_side)

    def rename_classes(self, names: Sequence[str]) -> None:
        if len(names) != len(self.classes):
            raise InputError(
                f"checkpoint_classes has {len(names)} names, but the model has "
                f"{len(self.classes)} classes."
            )
        self.classes = tuple(names)

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Weights from another implementation of the network, under this one's names."""
        return weights

    def all_but_class_layer(self) -> nn.Module:
        head = set(self.class_layer().parameters())
        return nn.ParameterList(p for p in self.network.parameters() if p not in head)

    def class_weights(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that turn a row's features into its logits, less the background."""
        layer, count = self.class_layer(), len(self.classes)
        if not isinstance(layer, LINEAR_LAYERS):
            raise InputError(
                "This method reads the weights of a linear class layer, and this model's is a "
                f"{type(layer).__name__}. Choose method=tent or method=test."
            )
        weight = layer.weight.detach().to(self.device)  # A pruned weight moves only when it runs.
        weight = weight.transpose(0, 1) if isinstance(layer, nn.ConvTranspose2d) else weight
        bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
        # A wider kernel counts as it would on a uniform patch.
        return (weight.sum((2, 3)) if weight.ndim == 4 else weight)[:count], bias[:count]

    def require_replaceable_head(self) -> None:
        """Refuse a model whose predictions `set_class_weights` would not decide."""
        if hasattr(self.class_layer(), "weight_orig"):
            raise InputError(
                "This method replaces the class layer's weights, and this model computes them, by "
                "pruning or spectral normalisation. Choose method=tent or method=test."
            )

    @torch.no_grad()
    def set_class_weights(self, weight: Tensor) -> None:
        """Make `features @ weight.T` the logits. `weight` is `(classes, features)`."""
        layer = self.class_layer()
        if kernel := layer.weight.shape[2:]:
            weight = weight[..., None, None] / kernel.numel()
        if getattr(layer, "out_channels", None) == 1 and len(weight) == 2:
            weight = weight[1:] - weight[:1]  # A binary segmenter scores the difference.
        if isinstance(layer, nn.ConvTranspose2d):
            weight = weight.transpose(0, 1)
        if is_parametrized(layer):
            layer.weight = weight + 1e-12  # Weight normalisation cannot hold a row of zeros.
        else:
            layer.weight.copy_(weight)
        if layer.bias is not None:
            layer.bias.zero_()

    @abstractmethod
    def class_layer(self) -> Any:
        """The last layer before the logits: linear, or a 1x1 convolution."""

    @abstractmethod
    def encoder(self) -> nn.Module:
        """The part whose output `encode` returns; the rest of the network is the head."""

    def heavy_modules(self) -> Sequence[nn.Module]:
        """The parts that may run in reduced precision. Box regression and scores may not."""
        return []

    @abstractmethod
    def decode(self, rows: Rows, size: Size) -> Label:
        """Turn one image's rows into detections, or into a mask of the given size."""

    @abstractmethod
    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows: ...

    @abstractmethod
    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        """Feature maps with equal channel counts, and no padding."""

    def _loss(self, pixels: Tensor, targets: Sequence[Any]) -> Tensor:
        raise InputError(f"{type(self).__name__} has no supervised loss.")
