"""Reading and replacing the weights of a model's class layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from tta.utils.errors import InputError

LINEAR_LAYERS = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d)
EXCLUDED = -1000.0  # The bias of a class that is never to be predicted. Half precision holds it.
OTHER_METHODS = "Choose method=tent or method=test."


@dataclass(frozen=True)
class Head:
    """A class layer as a linear map from a row's features to its logits."""

    layer: Any
    classes: int
    device: torch.device
    first: int = 0  # The output of the first class. A background may come before or after.

    def weights(self) -> tuple[Tensor, Tensor]:
        """The weight and bias, less the background's."""
        layer = self.layer
        if not isinstance(layer, LINEAR_LAYERS):
            raise InputError(
                "This method reads the weights of a linear class layer, and this model's is a "
                f"{type(layer).__name__}. {OTHER_METHODS}"
            )
        weight = layer.weight.detach().to(self.device)  # A pruned weight moves only when it runs.
        if isinstance(layer, nn.ConvTranspose2d):
            weight = weight.transpose(0, 1)
        if weight.ndim == 4:  # A wider kernel counts as it would on a uniform patch.
            weight = weight.sum((2, 3))
        bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
        outputs = slice(self.first, self.first + self.classes)
        return weight[outputs], bias[outputs]

    @property
    def has_bias(self) -> bool:
        """Whether each class has a bias of its own."""
        bias = self.layer.bias if isinstance(self.layer, LINEAR_LAYERS) else None
        return bias is not None and len(bias) >= self.first + self.classes

    @torch.no_grad()
    def add_bias(self, values: Tensor) -> None:
        self.layer.bias[self.first : self.first + self.classes] += values

    def require_replaceable(self) -> None:
        """Refuse a model whose predictions `replace` would not decide."""
        if hasattr(self.layer, "weight_orig"):
            raise InputError(
                "This method replaces the class layer's weights, and this model computes them, by "
                f"pruning or spectral normalisation. {OTHER_METHODS}"
            )

    @torch.no_grad()
    def replace(self, weight: Tensor) -> None:
        """Make `features @ weight.T` the logits. `weight` is `(classes, features)`."""
        layer = self.layer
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
            layer.bias.masked_fill_(layer.bias > EXCLUDED / 2, 0)


def with_features(
    layer: nn.Module, run: Callable[[Any], Tensor], inputs: Any
) -> tuple[Tensor, Tensor]:
    """What `run` gives, and what `layer` last got on the way."""
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        return run(inputs), seen[-1]


def all_but(layer: nn.Module, network: nn.Module) -> nn.Module:
    """A module that holds the network's other parameters."""
    excluded = set(layer.parameters())
    return nn.ParameterList(p for p in network.parameters() if p not in excluded)
