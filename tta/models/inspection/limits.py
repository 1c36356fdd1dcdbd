"""The forms of a model that cannot be adapted, whichever network they hold."""

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from tta.utils.errors import InputError

QUANTISED = (
    "The model is quantised, so no gradient reaches its weights. Adapt the floating-point model, "
    "and quantise the result."
)
GRAPH = (
    "{} is {}: a fixed graph, whose layers cannot be watched or switched. Adapt the nn.Module "
    "that it was made from, and convert the result."
)


def require_trainable(model: nn.Module) -> None:
    for name, module in model.named_modules():
        subject = f"The model's {name}" if name else "The model"
        if isinstance(module, torch.jit.ScriptModule) and (not name or list(module.parameters())):
            raise InputError(GRAPH.format(subject, "TorchScript"))
        if _is_exported(module):
            raise InputError(GRAPH.format(subject, "from torch.export"))
        if (
            type(module).__module__.startswith("torch.ao.")
            and "quantized" in type(module).__module__
        ):
            raise InputError(QUANTISED)
    for name, weight in model.named_parameters():
        if is_lazy(weight) or weight.is_meta:
            raise InputError(f"The model's {name} holds no values. Load its weights first.")
        is_packed = type(weight).__module__.startswith(("torchao.", "bitsandbytes.", "optimum."))
        if is_packed or weight.dtype in (torch.int8, torch.uint8):
            raise InputError(QUANTISED)


def require_image_channels(channels: int) -> None:
    if channels not in (1, 3):
        raise InputError(
            f"The model takes {channels} input channels, and images are read as RGB or grey. "
            "Use a model with 3 channels or 1."
        )


def _is_exported(module: nn.Module) -> bool:
    """A graph of torch's operators. That of `torch.fx.symbolic_trace` still calls its layers."""
    graph = None if isinstance(module, torch.jit.ScriptModule) else getattr(module, "graph", None)
    return isinstance(graph, torch.fx.Graph) and any(
        str(node.target).startswith("aten.") for node in graph.nodes
    )
