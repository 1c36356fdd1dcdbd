"""Classifiers and segmenters of which nothing is known but what goes in and what comes out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tta.data.images import Resolution, size_of
from tta.data.samples import Size
from tta.errors import InputError, suggest
from tta.models.adapter import Adapter, with_features
from tta.models.classifier import Classifier
from tta.models.preprocessing import Preprocessed
from tta.models.rows import Rows
from tta.models.segmenter import Segmenter, cell_rows

FINEST_STRIDE = 4  # A row for each pixel would make the pseudo-labels larger than the images.


def logits_in(output: Any) -> Tensor:
    """A network's output, which torchvision and transformers put in a dictionary."""
    if isinstance(output, Mapping):
        output = output.get("logits", output.get("out"))
    output = output[0] if isinstance(output, tuple) else output
    if not isinstance(output, Tensor) or output.ndim not in (2, 4):
        raise InputError(
            "The model must return logits of shape (N, classes) or (N, classes, H, W). "
            "For any other model, write a tta.Adapter."
        )
    return output


def _sized(pixels: Tensor, size: Size | None) -> Tensor:
    """A network that has only ever had one size may not take another."""
    if size is None or size_of(pixels) == size:
        return pixels
    return F.interpolate(pixels, size[::-1], mode="bilinear", antialias=True)


class PlainClassifier(Classifier):
    def __init__(self, network: nn.Module, head: str, classes: Sequence[str], own: Any) -> None:
        super().__init__(network, "timm", head, classes, own, own.mean, own.std)
        self.own: Preprocessed = own

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        if size is not None:
            raise InputError("This classifier's preprocessing sets its size. Leave image_size out.")
        return self.own

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pixels = _sized(pixels, self.own.fixed_size)
        output, features = with_features(self.class_layer(), self.network, pixels)
        return logits_in(output), features.mean((2, 3)) if features.ndim == 4 else features


class PlainSegmenter(Segmenter):
    only_upsamples = False  # Whether the network's output is just its class layer's, enlarged.
    any_size = False  # Whether the network is known to take sizes other than its preprocessing's.

    def __init__(
        self, network: nn.Module, head: str, classes: Sequence[str], own: Preprocessed
    ) -> None:
        super().__init__(network, "drn", "", head, classes, own.mean, own.std)
        self.own = own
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
        output, features = with_features(self.class_layer(), self.network, pixels)
        logits = self.class_layer()(features) if self.only_upsamples else logits_in(output)
        return self._all_logits(logits), features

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
    classes: Sequence[str] | None = None,
    kinds: tuple[Any, Any] = (PlainClassifier, PlainSegmenter),
) -> Adapter:
    """Run the network once, to see which task it has and which layer gives its classes."""
    layers = {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d)
    }
    if head is not None and head not in layers:
        raise InputError(f"head={head} is no linear or convolution layer. {suggest(head, layers)}")
    outputs: dict[str, Tensor] = {}  # In the order in which the layers run.
    with ExitStack() as undo, torch.no_grad():
        for name, layer in layers.items():
            hook = layer.register_forward_hook(lambda _, __, y, n=name: outputs.update({n: y}))
            undo.enter_context(hook)
        logits = logits_in(_probe(network.eval(), own))
    count = logits.shape[1]
    fitting = [
        name
        for name, output in outputs.items()
        if output.shape[1] == count and (name == head or (not head and "aux" not in name))
    ]
    if not fitting:
        which = f"head={head} does not" if head else "No layer is seen to"
        raise InputError(f"{which} give the model's {count} outputs. Name that layer with head=.")
    _require_logits(logits, outputs[fitting[-1]])
    if logits.ndim == 2 and count == 1:
        raise InputError("The model has one output, and a classifier needs one for each class.")
    if logits.ndim == 4 and count > 255:
        raise InputError(f"The model has {count} classes, and a mask holds at most 255.")
    names = classes if classes and len(classes) > 1 else list(map(str, range(max(count, 2))))
    adapter = kinds[logits.ndim == 4](network, fitting[-1], names, own)
    if logits.ndim == 4:
        enlarged = F.interpolate(outputs[fitting[-1]], logits.shape[2:], mode="bilinear")
        adapter.only_upsamples = enlarged.allclose(logits, atol=1e-5)
    if not type(network).__module__.startswith(("torchvision.", "transformers.", "timm.")):
        adapter.layout = torch.contiguous_format
    return adapter


def _probe(network: nn.Module, own: Preprocessed) -> Any:
    noise = torch.rand(1, 3, *own.fit((400, 300))[::-1], generator=torch.Generator())
    try:
        return network(noise.to(next(network.parameters()).device))
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The model fails on a batch of shape {tuple(noise.shape)}: {error}\n"
            "If it takes only some sizes, let preprocess resize to one, as Resize((h, w)) does."
        ) from error


def _require_logits(output: Tensor, of_head: Tensor) -> None:
    is_bounded = bool(((output >= 0) & (output <= 1)).all())
    if is_bounded and not output.mean().isclose(of_head.mean(), atol=0.01):
        raise InputError(
            "The model returns probabilities. Take its last softmax or sigmoid off, so that it "
            "returns logits."
        )
