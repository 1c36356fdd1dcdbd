"""Norm layers: converting them, and measuring and moving their statistics."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

Batches = Iterable[Sequence[Tensor]]
LEAST_EPS = 1e-8  # torchvision's COCO detectors have an eps of 0.
TINY_EPS = 1e-30  # torch 2.10 refuses that 0, and this changes no output.
SHIFT_LAYERS = 5  # Early layers see lighting and weather; later ones also see content.
CONVERTED = ("SyncBatchNorm", "FrozenBatchNorm2d", "FrozenBatchNormAct2d")
TORCH_NORMS = (_BatchNorm, _InstanceNorm, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
# timm and transformers write many of theirs from scratch. ResMLP has Affine in place of a norm.
NORM_NAMES = re.compile(
    r"(Layer|Group|Instance|RMS|Simple|Evo|FilterResponse)Norm|^Affine$", re.IGNORECASE
)


class Reached(Exception):
    """Ends a forward pass early."""


def convert_norms(network: nn.Module) -> nn.Module:
    """Replace frozen and synchronised BatchNorm by the plain layer, keeping outputs and names."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            # Each library has its own classes. timm's SyncBatchNormAct also activates, and stays.
            if type(child).__name__.endswith(CONVERTED):
                setattr(parent, name, _plain(child))
    for layer in batch_norms(network).values():
        layer.eps = layer.eps or TINY_EPS
    return network


def _plain(layer: Any) -> nn.BatchNorm2d:
    if layer.running_mean is None:
        return layer
    channels, eps = len(layer.running_mean), getattr(layer, "eps", 1e-5)
    if type(layer).__name__ == "FrozenBatchNormAct2d":
        from timm.layers import BatchNormAct2d

        plain: nn.BatchNorm2d = BatchNormAct2d(channels, eps)
        plain.drop, plain.act = layer.drop, layer.act
    else:
        plain = nn.BatchNorm2d(channels, eps, affine=layer.weight is not None)
    vars(plain)["_check_input_dim"] = len  # A synchronised layer takes any number of dimensions.
    plain.load_state_dict(plain.state_dict() | layer.state_dict())
    return plain.to(layer.running_mean.device).eval()


def batch_norms(model: nn.Module) -> dict[str, Any]:
    """Those that store statistics. The others always use each batch's own."""
    return {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, _BatchNorm) and layer.running_mean is not None
    }


def is_norm(layer: nn.Module) -> bool:
    """One of torch's norm layers, or a class that is named as one and has weights of its own."""
    if isinstance(layer, TORCH_NORMS):
        return True
    has_weights = next(layer.parameters(recurse=False), None) is not None
    return has_weights and any(NORM_NAMES.search(kind.__name__) for kind in type(layer).__mro__)


def norm_parameters(model: nn.Module, without: re.Pattern[str] | None = None) -> list[nn.Parameter]:
    """The scales and shifts of norm layers, less those whose name matches `without`."""
    parameters = (
        parameter
        for name, layer in model.named_modules()
        if is_norm(layer) and not (without and without.search(name))
        for parameter in layer.parameters()
    )
    return list(dict.fromkeys(parameters))


def _is_single(inputs: Tensor) -> bool:
    return inputs.numel() == inputs.shape[1]


@contextmanager
def batch_statistics(model: nn.Module, track: bool = False) -> Iterator[None]:
    """Normalise by each batch's own statistics; the stored ones follow only with `track`.

    A layer that gets one value per channel has no variance, and uses its stored statistics.
    """

    def choose(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        layer.training = not _is_single(inputs[0])

    with ExitStack() as undo:
        for layer in batch_norms(model).values():
            undo.enter_context(layer.register_forward_pre_hook(choose))
            undo.callback(setattr, layer, "training", layer.training)
            undo.callback(setattr, layer, "track_running_stats", layer.track_running_stats)
            layer.track_running_stats = track
        yield


@contextmanager
def untracked(model: nn.Module) -> Iterator[None]:
    """Leave the stored statistics as they are, in whichever mode the layers run."""
    with ExitStack() as undo:
        for layer in batch_norms(model).values():
            undo.callback(setattr, layer, "track_running_stats", layer.track_running_stats)
            layer.track_running_stats = False
        yield


@contextmanager
def mixed_statistics(model: nn.Module, share: float, track: bool = False) -> Iterator[None]:
    """Normalise by stored statistics that each batch has moved by `share` towards its own.

    With `track` the moved ones are stored. No gradient flows through them.
    """

    def move(stored: Moments, layer: Any, inputs: tuple[Tensor]) -> None:
        if not _is_single(inputs[0]):
            mean, var = torch.batch_norm_update_stats(inputs[0].detach().float(), None, None, 0.0)
            mixed = Moments(stored.mean.lerp(mean, share), stored.var.lerp(var, share))
            restore(mixed, layer)
            if track:
                stored.mean, stored.var = mixed.mean, mixed.var

    def restore(stored: Moments, layer: Any) -> None:
        # Not in place: the backward pass still needs those of each earlier forward pass.
        layer.running_mean, layer.running_var = stored.mean, stored.var

    with ExitStack() as undo:
        for layer in batch_norms(model).values() if share else ():
            stored = Moments(layer.running_mean, layer.running_var)
            undo.enter_context(layer.register_forward_pre_hook(partial(move, stored)))
            undo.callback(restore, stored, layer)
        yield


@dataclass
class Moments:
    """The mean and variance of each channel, over all values seen so far."""

    mean: Tensor
    var: Tensor
    count: int = 0

    def update(self, inputs: Tensor) -> None:
        mean, var = torch.batch_norm_update_stats(inputs.float(), None, None, 0.0)
        count = inputs.numel() // inputs.shape[1]
        self.count += count
        share = count / self.count
        between = share * (1 - share) * (mean - self.mean) ** 2
        self.mean, self.var = self.mean.lerp(mean, share), self.var.lerp(var, share) + between


def stored_statistics(model: nn.Module) -> dict[str, Moments]:
    return {
        name: Moments(layer.running_mean.clone(), layer.running_var.clone())
        for name, layer in batch_norms(model).items()
    }


@torch.no_grad()
def measure_statistics(
    model: Any, batches: Batches, on_update: Callable[[str, Moments], None] | None = None
) -> dict[str, Moments]:
    """The input statistics of each BatchNorm layer in an adapter's encoder, by layer name."""
    measured = stored_statistics(model.network)

    def observe(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        measured[name].update(inputs[0])
        if on_update:
            on_update(name, measured[name])

    with ExitStack() as undo:
        for name, layer in batch_norms(model.network).items():
            undo.enter_context(layer.register_forward_pre_hook(partial(observe, name)))
        for batch in batches:
            with suppress(Reached):
                model.encode(batch)
    return {name: moments for name, moments in measured.items() if moments.count > 1}


def blend_statistics(model: Any, batches: Batches, strength: float, depth: float = 1.0) -> None:
    """Move stored statistics towards those of the images, by `strength` from 0 to 1.

    Only the first `depth` of the layers move. Each moves before it runs, so that the next one
    measures the inputs that it will really get.
    """
    if strength == 0:
        return
    layers = batch_norms(model.network)
    stored = dict(list(stored_statistics(model.network).items())[: round(depth * len(layers))])

    def blend(name: str, measured: Moments) -> None:
        if name in stored and measured.count > 1 and measured.var.isfinite().all():
            layers[name].running_mean.copy_(stored[name].mean.lerp(measured.mean, strength))
            blended = stored[name].var.lerp(measured.var, strength)
            layers[name].running_var.copy_(blended.clamp(min=LEAST_EPS - layers[name].eps))

    measure_statistics(model, batches, blend)


def has_tracked_statistics(model: nn.Module) -> bool:
    """Whether the stored statistics describe the source images.

    Frozen layers, which count no batches, still hold those of ImageNet pretraining.
    """
    return all(layer.num_batches_tracked > 0 for layer in batch_norms(model).values())


@torch.no_grad()
def restate_statistics(network: nn.Module, measured: Mapping[str, Moments]) -> None:
    """Store measured statistics, and change scales and shifts so that outputs stay the same."""
    layers = batch_norms(network)
    for name, moments in measured.items():
        layer = layers[name]
        gain = layer.weight / (layer.running_var + layer.eps).sqrt()
        layer.bias += gain * (moments.mean - layer.running_mean)
        layer.running_mean.copy_(moments.mean)
        layer.running_var.copy_(moments.var.clamp(min=LEAST_EPS - layer.eps))
        layer.weight.copy_(gain * (layer.running_var + layer.eps).sqrt())
        layer.num_batches_tracked += 1


def measure_shift(model: Any, batches: Batches) -> float:
    """How far images lie from the stored statistics: a symmetric KL between Gaussians.

    It is the median over channels, averaged over the first layers.
    """
    stored, met, shifts = stored_statistics(model.network), set[str](), []

    def stop_early(name: str, measured: Moments) -> None:
        met.add(name)
        if met.issuperset(list(stored)[:SHIFT_LAYERS]):
            met.clear()
            raise Reached

    singly = ([image] for batch in batches for image in batch)
    for name, pool in list(measure_statistics(model, singly, stop_early).items())[:SHIFT_LAYERS]:
        a, b = pool.var + 1e-5, stored[name].var + 1e-5
        gap = (pool.mean - stored[name].mean) ** 2
        shifts.append(float((((a + gap) / b + (b + gap) / a - 2) / 2).median()))
    return sum(shifts) / max(len(shifts), 1)
