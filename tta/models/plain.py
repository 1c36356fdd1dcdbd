"""Classifiers and segmenters of which nothing is known but what goes in and what comes out."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tta.data.images import Resolution, size_of
from tta.data.samples import Size
from tta.errors import InputError
from tta.models.adapter import Adapter, with_features
from tta.models.classifier import Classifier
from tta.models.preprocessing import Preprocessed
from tta.models.probe import Probe, channels_first, logits_in, pooled, probe
from tta.models.rows import Rows
from tta.models.segmenter import Segmenter, cell_rows

FINEST_STRIDE = 4  # A row for each pixel would make the pseudo-labels larger than the images.


def numbered(count: int) -> list[str]:
    """The names of classes that have none."""
    return list(map(str, range(count)))


def _sized(pixels: Tensor, size: Size | None) -> Tensor:
    """A network that has only ever had one size may not take another."""
    if size is None or size_of(pixels) == size:
        return pixels
    return F.interpolate(pixels, size[::-1], mode="bilinear", antialias=True)


class ProbedClassifier(Classifier):
    """A classifier whose head was found by running it."""

    fixed_size: Size | None = None

    def __init__(
        self,
        network: nn.Module,
        found: Probe,
        classes: Sequence[str],
        crop: Any,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__(network, "timm", found.head, classes, crop, mean, std)
        self.found, self.multi_label = found, found.activation == "sigmoid"

    def require_several_outputs(self) -> None:
        if self.found.count == 1 and not self.multi_label:
            raise InputError(
                "The model has one output, and a classifier needs one for each class. If it is a "
                "yes-or-no score and no regression, let the model end in nn.Sigmoid()."
            )

    def require_replaceable_head(self) -> None:
        super().require_replaceable_head()
        if not self.found.follows_head:
            raise InputError(
                f"This method replaces the class layer, but more than {self.found.head} decides "
                "this model's output. Choose method=tent or method=test."
            )

    @torch.no_grad()
    def set_class_weights(self, weight: Tensor) -> None:
        super().set_class_weights(weight * (1 + len(self.found.other_heads)))
        for name in self.found.other_heads:
            for parameter in self.network.get_submodule(name).parameters():
                parameter.zero_()

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        layer = self.class_layer()
        output, features = with_features(layer, self.network, _sized(pixels, self.fixed_size))
        if self.found.activation:
            output = pooled(channels_first(layer, layer(features)))
        return logits_in(output), pooled(channels_first(layer, features))


class PlainClassifier(ProbedClassifier):
    def __init__(
        self, network: nn.Module, found: Probe, classes: Sequence[str], own: Preprocessed
    ) -> None:
        super().__init__(network, found, classes, own, own.mean, own.std)
        self.own, self.fixed_size, self.colours = own, own.fixed_size, own.colours

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size is not None:
            raise InputError("This classifier's preprocessing sets its size. Leave image_size out.")
        return self.own


class PlainSegmenter(Segmenter):
    any_size = False  # Whether the network is known to take sizes other than its preprocessing's.

    def __init__(
        self, network: nn.Module, found: Probe, classes: Sequence[str], own: Preprocessed
    ) -> None:
        super().__init__(network, "drn", "", found.head, classes, own.mean, own.std)
        self.found, self.own, self.colours = found, own, own.colours
        if not own.is_whole:
            raise InputError(
                "This segmenter's preprocessing crops or pads, so its masks would not fit the "
                "images. Use one that only resizes."
            )

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size is not None and not self.any_size:
            raise InputError("This segmenter's preprocessing sets its size. Leave image_size out.")
        return Resolution(size, longest_side) if size else self.own

    def encoder(self) -> nn.Module:
        return self.all_but_class_layer()

    def heavy_modules(self) -> Sequence[nn.Module]:
        return [self.network]

    def _outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pixels = _sized(pixels, None if self.any_size else self.own.fixed_size)
        layer = self.class_layer()
        output, features = with_features(layer, self.network, pixels)
        if self.found.only_upsamples:
            output = channels_first(layer, layer(features))
        return self._all_logits(logits_in(output)), channels_first(layer, features)

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self._outputs(pixels)
        if self.streams:
            return logits, F.adaptive_avg_pool2d(features, logits.shape[2:])  # type: ignore[arg-type]
        sides = zip(features.shape[2:], pixels.shape[2:], strict=True)
        shape: Any = [min(own, max(1, side // FINEST_STRIDE)) for own, side in sides]
        return F.adaptive_avg_pool2d(logits, shape), F.adaptive_avg_pool2d(features, shape)

    def predict(self, images: Sequence[Tensor]) -> Any:
        for _, pixels in self._batches(images):
            yield from Rows.split(cell_rows(self._outputs(pixels)[0]))


def plain_adapter(
    network: nn.Module,
    own: Preprocessed,
    head: str | None = None,
    classes: Sequence[str] = (),
    kinds: tuple[Any, Any] = (PlainClassifier, PlainSegmenter),
) -> Adapter:
    """The network's output tells its task. `classes` count only if there is one for each output."""
    found = probe(network, own.fit((400, 300)), len(own.mean), head)
    own = own.with_channels(found.channels)
    count = max(found.count, 2) if found.is_dense else found.count  # A mask has a background.
    names = classes if len(classes) == count else numbered(count)
    classifier, segmenter = kinds
    adapter = (segmenter if found.is_dense else classifier)(network, found, names, own)
    if not found.is_dense:
        adapter.require_several_outputs()
    if not type(network).__module__.startswith(("torchvision.", "transformers.", "timm.")):
        adapter.layout = torch.contiguous_format
    return adapter
