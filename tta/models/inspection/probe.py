"""Running a network once, to see what it takes and which layer gives its classes."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from tta.data.samples import Size
from tta.models.heads import LINEAR_LAYERS
from tta.models.inspection.limits import require_image_channels
from tta.models.norms import is_norm
from tta.utils.errors import InputError, suggest

Outputs = dict[str, Tensor]  # By layer name, in the order in which the layers run.
Activation = Literal["softmax", "sigmoid"]


@dataclass(frozen=True)
class Probe:
    channels: int  # Of the input: 1 or 3.
    count: int  # Of the outputs.
    is_dense: bool  # Whether the output is a map.
    head: str  # The class layer.
    other_heads: tuple[str, ...] = ()  # Averaged with it, as a distilled model's two heads are.
    activation: Activation | None = None  # What a classifier applies to its class layer's output.
    follows_head: bool = True  # Whether those layers alone decide a classifier's output.
    only_upsamples: bool = False  # Whether a segmenter's output is its class layer's, enlarged.


def logits_in(output: Any) -> Tensor:
    """A network's output, which torchvision and transformers put in a dictionary."""
    if isinstance(output, Mapping):
        state = output.get("last_hidden_state")  # PP-LCNet's logits have this name.
        output = output.get(
            "logits", output.get("out", state if getattr(state, "ndim", 0) == 2 else None)
        )
    output = output[0] if isinstance(output, tuple) else output
    if not isinstance(output, Tensor) or output.ndim not in (2, 4):
        raise InputError(
            "The model must return logits of shape (N, classes) or (N, classes, H, W). "
            "For any other model, write a tta.Adapter."
        )
    return output


def channels_first(layer: nn.Module, values: Tensor) -> Tensor:
    """A layer's input or output as `(N, channels, ...)`. A linear layer has its channels last."""
    return values.movedim(-1, 1) if isinstance(layer, nn.Linear) else values


def pooled(values: Tensor) -> Tensor:
    """`(N, channels)`, from `(N, channels, ...)`."""
    return values.mean(tuple(range(2, values.ndim))) if values.ndim > 2 else values


def probe(
    network: nn.Module,
    size: Size,
    channels: int = 3,
    head: str | None = None,
    among: Collection[nn.Module] | None = None,
) -> Probe:
    """`channels` is tried first. The class layer is named by `head`, or is one of `among`."""
    layers = {name: layer for name, layer in network.named_modules() if _may_be_head(layer)}
    if head is not None and head not in layers:
        advice = suggest(head, layers) if layers else "The model has none."
        raise InputError(f"head={head} is no linear or convolution layer. {advice}")
    if head is not None:
        among = [layers[head]]
    layers = {name: layer for name, layer in layers.items() if among is None or layer in among}
    channels, output, outputs = _first_run(network.eval(), size, channels, layers)
    count = output.shape[1]
    fitting = [
        name
        for name, values in outputs.items()
        if values.shape[1] == count
        and _could_give(values, output, name == next(reversed(outputs)))
        and (name == head or "aux" not in name)
    ]
    fitting = [name for name in fitting if isinstance(layers[name], LINEAR_LAYERS)] or fitting
    if not fitting:
        which = f"head={head} does not" if head else "No layer is seen to"
        raise InputError(f"{which} give the model's {count} outputs. Name that layer with head=.")
    describe = _segmenter if output.ndim == 4 else _classifier
    return describe(channels, output, {name: outputs[name] for name in fitting})


def failure_at(network: nn.Module, size: Size, channels: int) -> Exception | None:
    """What the network raises for an input of this size, if anything."""
    try:
        _run(network, (channels, size[1], size[0]), {})
    except (AssertionError, RuntimeError, ValueError) as error:
        return error
    return None


def _may_be_head(layer: nn.Module) -> bool:
    """Also a layer with weights of its own, such as a cosine classifier or timm's ML-Decoder."""
    has_weights = next(layer.parameters(recurse=False), None) is not None
    return isinstance(layer, LINEAR_LAYERS) or (has_weights and not is_norm(layer))


def _could_give(values: Tensor, output: Tensor, runs_last: bool) -> bool:
    """In a ViT without a head, many layers give each token as many values as the model returns."""
    if output.ndim == 4:
        return values.ndim == 4
    if values[0, 0].numel() == 1 or _are_close(output, pooled(values)):
        return True
    return runs_last and values.ndim == 4


def _first_run(
    network: nn.Module, size: Size, usual: int, layers: Mapping[str, nn.Module]
) -> tuple[int, Tensor, Outputs]:
    """With the first number of channels that works. A config may be older than the first layer."""
    convolutions = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    of_first_layer = getattr(next(convolutions, None), "in_channels", usual)
    errors = []
    for channels in dict.fromkeys([usual, of_first_layer, 1, 3]):
        try:
            output, outputs = _run(network, (channels, size[1], size[0]), layers)
        except Exception as error:  # The network is the user's code, and may raise anything.
            errors.append(error)
            continue
        require_image_channels(channels)
        return channels, logits_in(output), outputs
    raise InputError(
        f"The model fails on a batch of shape {(1, usual, size[1], size[0])}: {errors[0]}\n"
        "If it takes only some sizes, let preprocess resize to one, as Resize((h, w)) does."
    ) from errors[0]


@torch.no_grad()
def _run(
    network: nn.Module, shape: tuple[int, int, int], layers: Mapping[str, nn.Module]
) -> tuple[Any, Outputs]:
    outputs: Outputs = {}

    def record(name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
        if not inputs or not isinstance(output, Tensor) or output.ndim < 2:
            return
        takes_image = getattr(inputs[0], "shape", ())[1:] == shape  # As a whole backbone does.
        if isinstance(layer, LINEAR_LAYERS) or not takes_image:
            outputs[name] = channels_first(layer, output)

    # BatchNorm without stored statistics cannot normalise a single image.
    needs_two = any(isinstance(m, _BatchNorm) and m.running_mean is None for m in network.modules())
    noise = torch.rand(2 if needs_two else 1, *shape, generator=torch.Generator())
    with ExitStack() as undo:
        for name, layer in layers.items():
            undo.enter_context(layer.register_forward_hook(partial(record, name)))
        return network(noise.to(next(network.parameters()).device)), outputs


def _classifier(channels: int, output: Tensor, fitting: Outputs) -> Probe:
    *earlier, head = fitting
    found = partial(Probe, channels, output.shape[1], False, head)
    logits = pooled(fitting[head])
    if _are_close(output, logits):
        return found()
    if earlier and _are_close(output, (logits + pooled(fitting[earlier[-1]])) / 2):
        return found(other_heads=(earlier[-1],))
    if _are_close(output, logits.softmax(1)):
        return found(activation="softmax")
    if _are_close(output, logits.sigmoid()):
        return found(activation="sigmoid")
    # A temperature or a log-softmax changes no prediction.
    centred = [values - values.mean(1, keepdim=True) for values in (output, logits)]
    follows_head = bool(F.cosine_similarity(centred[0], centred[1], eps=1e-30).min() > 0.9999)
    _require_logits(output, logits)
    is_map = fitting[head].ndim == 4  # SqueezeNet, for one, pools its class maps after a ReLU.
    return found(follows_head=follows_head or is_map)


def _segmenter(channels: int, output: Tensor, fitting: Outputs) -> Probe:
    head, count = list(fitting)[-1], output.shape[1]
    _require_logits(output, fitting[head])
    if count > 255:
        raise InputError(f"The model has {count} classes, and a mask holds at most 255.")
    enlarged = F.interpolate(fitting[head], output.shape[2:], mode="bilinear")
    return Probe(channels, count, True, head, only_upsamples=enlarged.allclose(output, atol=1e-5))


def _are_close(one: Tensor, other: Tensor) -> bool:
    """Relative to their size: an untrained network's outputs may be tiny."""
    return bool((one - other).abs().max() <= 1e-4 * other.abs().max())


def _require_logits(output: Tensor, of_head: Tensor) -> None:
    is_bounded = bool(((output >= 0) & (output <= 1)).all())
    if is_bounded and not output.mean().isclose(of_head.mean(), atol=0.01):
        raise InputError(
            "The model returns probabilities. Take its last softmax or sigmoid off, so that it "
            "returns logits."
        )
