"""Classifiers and segmenters of which nothing is known but what goes in and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import ResNet50_Weights
from torchvision.models.segmentation import DeepLabV3_ResNet50_Weights

from tta.data.images import Resolution, size_of
from tta.data.samples import Size
from tta.models.adapter import Adapter
from tta.models.adapters.classifier import Classifier
from tta.models.adapters.segmenter import Segmenter, cell_rows
from tta.models.capabilities import HasCoarseRows
from tta.models.heads import OTHER_METHODS, Head, all_but, with_features
from tta.models.inspection.preprocessing import Preprocess, Preprocessed
from tta.models.inspection.probe import Probe, channels_first, logits_in, pooled, probe
from tta.models.rows import Rows
from tta.models.runtime.batching import normalised
from tta.utils.errors import InputError

FINEST_STRIDE = 4  # A row for each pixel would make the pseudo-labels larger than the images.


def numbered(count: int) -> list[str]:
    """The names of classes that have none."""
    return list(map(str, range(count)))


def _sized(pixels: Tensor, size: Size | None) -> Tensor:
    """A network that has only ever had one size may not take another."""
    if size is None or size_of(pixels) == size:
        return pixels
    return F.interpolate(pixels, size[::-1], mode="bilinear", antialias=True)


@dataclass(frozen=True, kw_only=True)
class ProbedHead(Head):
    probed: Probe
    others: Sequence[nn.Module]  # The layers whose outputs are averaged with this one's.

    def require_replaceable(self) -> None:
        super().require_replaceable()
        if not self.probed.follows_head:
            raise InputError(
                f"This method replaces the class layer, but more than {self.probed.head} decides "
                f"this model's output. {OTHER_METHODS}"
            )

    def add_bias(self, values: Tensor) -> None:
        super().add_bias(values * (1 + len(self.others)))

    @torch.no_grad()
    def replace(self, weight: Tensor) -> None:
        super().replace(weight * (1 + len(self.others)))
        for layer in self.others:
            for parameter in layer.parameters():
                parameter.zero_()


class ProbedClassifier(Classifier):
    """A classifier whose head was found by running it."""

    fixed_size: Size | None = None

    def __init__(
        self,
        network: nn.Module,
        probed: Probe,
        classes: Sequence[str],
        crop: Any,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__(network, self.family, probed.head, classes, crop, mean, std)
        self.probed, self.multi_label = probed, probed.activation == "sigmoid"

    def require_several_outputs(self) -> None:
        if self.probed.count == 1 and not self.multi_label:
            raise InputError(
                "The model has one output, and a classifier needs one for each class. If it is a "
                "yes-or-no score and no regression, let the model end in nn.Sigmoid()."
            )

    def head(self) -> Head:
        others = [self.network.get_submodule(name) for name in self.probed.other_heads]
        layer, count = self.class_layer(), len(self.classes)
        return ProbedHead(layer, count, self.device, probed=self.probed, others=others)

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        layer = self.class_layer()
        output, features = with_features(layer, self.network, _sized(pixels, self.fixed_size))
        if self.probed.activation:
            output = pooled(channels_first(layer, layer(features)))
        return logits_in(output), pooled(channels_first(layer, features))


class GenericClassifier(ProbedClassifier):
    def __init__(
        self, network: nn.Module, probed: Probe, classes: Sequence[str], preprocessing: Preprocessed
    ) -> None:
        super().__init__(
            network, probed, classes, preprocessing, preprocessing.mean, preprocessing.std
        )
        self.preprocessing, self.fixed_size, self.colours = (
            preprocessing,
            preprocessing.fixed_size,
            preprocessing.colours,
        )

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size is not None:
            raise InputError("This classifier's preprocessing sets its size. Leave image_size out.")
        return self.preprocessing


class GenericSegmenter(Segmenter, HasCoarseRows):
    has_fine_rows = False
    any_size = False  # Whether the network is known to take sizes other than its preprocessing's.

    def __init__(
        self, network: nn.Module, probed: Probe, classes: Sequence[str], preprocessing: Preprocessed
    ) -> None:
        super().__init__(
            network, self.family, "", probed.head, classes, preprocessing.mean, preprocessing.std
        )
        self.probed, self.preprocessing, self.colours = probed, preprocessing, preprocessing.colours
        if not preprocessing.is_whole:
            raise InputError(
                "This segmenter's preprocessing crops or pads, so its masks would not fit the "
                "images. Use one that only resizes."
            )

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size is not None and not self.any_size:
            raise InputError("This segmenter's preprocessing sets its size. Leave image_size out.")
        return Resolution(size, longest_side) if size else self.preprocessing

    def encoder(self) -> nn.Module:
        return all_but(self.class_layer(), self.network)

    def heavy_modules(self) -> Sequence[nn.Module]:
        return [self.network]

    def use_fine_rows(self) -> None:
        self.has_fine_rows = True

    def _outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pixels = _sized(pixels, None if self.any_size else self.preprocessing.fixed_size)
        layer = self.class_layer()
        output, features = with_features(layer, self.network, pixels)
        if self.probed.only_upsamples:
            output = channels_first(layer, layer(features))
        return self._all_logits(logits_in(output)), channels_first(layer, features)

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self._outputs(pixels)
        if self.has_fine_rows:
            return logits, F.adaptive_avg_pool2d(features, logits.shape[2:])  # type: ignore[arg-type]
        sides = zip(features.shape[2:], pixels.shape[2:], strict=True)
        shape: Any = [
            min(preprocessing, max(1, side // FINEST_STRIDE)) for preprocessing, side in sides
        ]
        return F.adaptive_avg_pool2d(logits, shape), F.adaptive_avg_pool2d(features, shape)

    def predict(self, images: Sequence[Tensor]) -> Any:
        for _, pixels in normalised(self, images):
            yield from Rows.split(cell_rows(self._outputs(pixels)[0]))


def generic_adapter(
    network: nn.Module,
    preprocessing: Preprocessed,
    head: str | None = None,
    classes: Sequence[str] = (),
    kinds: tuple[Any, Any] = (GenericClassifier, GenericSegmenter),
) -> Adapter:
    """The network's output tells its task. `classes` count only if there is one for each output."""
    probed = probe(network, preprocessing.fit((400, 300)), len(preprocessing.mean), head)
    preprocessing = preprocessing.with_channels(probed.channels)
    count = max(probed.count, 2) if probed.is_dense else probed.count  # A mask has a background.
    names = classes if len(classes) == count else numbered(count)
    classifier, segmenter = kinds
    adapter = (segmenter if probed.is_dense else classifier)(network, probed, names, preprocessing)
    if not probed.is_dense:
        adapter.require_several_outputs()
    if not type(network).__module__.startswith(("torchvision.", "transformers.", "timm.")):
        adapter.layout = torch.contiguous_format
    return adapter


def wrap(network: nn.Module, preprocess: Preprocess | None, head: str | None) -> Adapter:
    preprocessing = Preprocessed.of(preprocess or _torchvision_transform(network))
    return generic_adapter(network, preprocessing, head)


def _torchvision_transform(network: nn.Module) -> Preprocess:
    """torchvision's models do not know theirs, so they get that of its usual weights."""
    module = type(network).__module__
    if module.startswith("torchvision.models.segmentation"):
        return DeepLabV3_ResNet50_Weights.DEFAULT.transforms()
    if module.startswith("torchvision.models"):
        side = getattr(network, "image_size", 299 if "inception" in module else 224)
        usual = ResNet50_Weights.IMAGENET1K_V1.transforms
        return usual(crop_size=side, resize_size=round(side * 8 / 7))
    raise InputError(
        f"The input size and scaling of {type(network).__name__} are not known. Pass preprocess=, "
        "the function that turns a PIL image into its input tensor."
    )
