"""Modules that a method adds to a model. They are saved with its weights."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tta.models.adapter import Adapter
from tta.models.capabilities import HasInstanceHeads
from tta.models.stages import read_stage

CONTEXT = 128  # The width of each discriminator's last hidden layer.
FUSED = 2048


def _widths(model: Adapter) -> list[int]:
    with torch.no_grad():
        blank = [torch.zeros(3, 64, 64, dtype=torch.uint8)]
        return [read_stage(model, blank, stage)[0].shape[1] for stage in range(3)]


def _downsampler(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """GroupNorm stands in for the originals' BatchNorm, which would see one image."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(8, outputs)])
        layers.extend([nn.ReLU(), nn.Dropout(dropout)])
    return layers


class RotationHead(nn.Module):
    """Tells from the backbone's last stage how many quarter turns an image was given."""

    runs_at_inference = False

    def __init__(self, model: Adapter) -> None:
        super().__init__()
        self.body = _downsampler([_widths(model)[-1], 256, CONTEXT], dropout=0)
        self.classifier = nn.Linear(CONTEXT, 4)

    def forward(self, maps: Tensor) -> Tensor:
        return self.classifier(self.body(maps).mean((2, 3)))


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is multiplied by `-strength`."""
    return values.detach() - strength * (values - values.detach())


class Discriminator(nn.Module):
    """Tells target from source: at each location, or for the whole image. Target is positive."""

    def __init__(self, channels: int, local: bool) -> None:
        super().__init__()
        self.local = local
        self.body = _downsampler([channels, 512, CONTEXT, CONTEXT], dropout=0.5)
        if local:
            first, second = (
                nn.Conv2d(*w, 1, bias=False) for w in ((channels, 256), (256, CONTEXT))
            )
            self.body = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        self.classifier = nn.Conv2d(CONTEXT, 1, 1, bias=not local)
        nn.init.normal_(self.classifier.weight, std=0.01)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """`(images, 1, h, w)` logits, and the `(images, CONTEXT)` context."""
        hidden = self.body(maps)
        pooled = hidden.mean((2, 3), keepdim=True)
        return self.classifier(hidden if self.local else pooled).float(), pooled.flatten(1).float()


class DomainCritics(nn.Module):
    """The discriminators of Strong-Weak, and with `hierarchical` those of HTCN.

    Their contexts reach the class and box layers, so they also run at inference. They start as the
    identity: a context is added through a layer of zeros, and an unsure critic's mask is 1.
    """

    runs_at_inference = True

    def __init__(self, model: Adapter, hierarchical: bool) -> None:
        super().__init__()
        assert isinstance(model, HasInstanceHeads)
        self.hierarchical = hierarchical
        self.reversal = 0.0
        self.logits: dict[str, Tensor] | None = None  # While it is not None, they are collected.
        self.contexts: dict[str, Tensor] = {}
        stages = (
            {"local": 0, "middle": 1, "global": 2} if hierarchical else {"local": 0, "global": 2}
        )
        widths, features = _widths(model), model.head().weights()[0].shape[1]
        self.critics = nn.ModuleDict(
            {name: Discriminator(widths[stage], name == "local") for name, stage in stages.items()}
        )
        self.context_layer = nn.Linear(CONTEXT * len(stages), features, bias=False)
        nn.init.zeros_(self.context_layer.weight)
        if hierarchical:
            sizes = features, self.context_layer.in_features
            self.mixers: Any = nn.ModuleList(nn.Linear(size, FUSED, bias=False) for size in sizes)
            self.instance_critic = nn.Sequential(nn.LayerNorm(FUSED))
            for size in (FUSED, 100):
                self.instance_critic.extend([nn.Linear(size, 100), nn.ReLU(), nn.Dropout(0.5)])
            self.instance_critic.append(nn.Linear(100, 1))
        for name, stage in stages.items():
            model.stages()[stage].register_forward_hook(partial(self._at_stage, name))
        for layer in model.instance_heads():
            layer.register_forward_pre_hook(self._at_instances)
        model.max_batch_size = 1  # So that all of a pass's instances share one context.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"contexts": {}}  # A graph cannot be copied.

    def _at_stage(self, name: str, stage: nn.Module, inputs: Any, maps: Tensor) -> Tensor:
        if self.logits is not None:
            self.logits[name] = self.critics[name](reverse_gradient(maps, self.reversal))[0]
        logits, self.contexts[name] = self.critics[name](maps.detach())
        if not self.hierarchical or name == "global":
            return maps
        logits = logits.detach()
        entropy = F.binary_cross_entropy_with_logits(logits, logits.sigmoid(), reduction="none")
        mask = (
            (2 - entropy) / (2 - math.log(2))
            if name == "local"
            else (1 + entropy) / (1 + math.log(2))
        )
        return maps * mask.to(maps.dtype)

    def _at_instances(self, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        context, features = torch.cat(list(self.contexts.values()), 1), inputs[0]
        if self.hierarchical and self.logits is not None:
            parts = (reverse_gradient(x, self.reversal) for x in (features, context))
            first, second = (
                F.linear(x, m.weight.detach()) for x, m in zip(parts, self.mixers, strict=True)
            )
            self.logits["instance"] = self.instance_critic(first * second).flatten()
        return features + self.context_layer(context)


KINDS: dict[str, Any] = {
    "rotation": RotationHead,
    "strong_weak": partial(DomainCritics, hierarchical=False),
    "htcn": partial(DomainCritics, hierarchical=True),
}


def attach(model: Adapter, kind: str) -> Any:
    """The model's module of this kind, which is added if it has none."""
    if kind not in model.attached:
        model.attached[kind] = KINDS[kind](model).to(model.device).train(model.training)
    return model.attached[kind]
