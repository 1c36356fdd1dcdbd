"""All that an online method has learnt, as tensors and plain containers, and the way back."""

import pkgutil
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, nn

from tta.methods.base import Method
from tta.models.adapter import Adapter
from tta.utils.errors import InputError

KEEP = {"kind": "kept"}  # For what a method builds again by itself, such as a function.


def capture(method: Method) -> dict[str, Any]:
    """Its options are no part of it."""
    options = {field.name for field in fields(method)} - {"model"}
    seen: set[int] = set()
    return {k: _pack(value, seen) for k, value in vars(method).items() if k not in options}


def restore(method: Method, state: Mapping[str, Any]) -> None:
    """Into a method of the same kind, on the same network, that has been started."""
    for name, packed in state.items():
        setattr(method, name, _unpack(getattr(method, name, None), packed, method.model))


def _pack(value: Any, seen: set[int]) -> Any:
    if isinstance(value, nn.Module | torch.optim.Optimizer):
        if id(value) in seen:
            return KEEP
        seen.add(id(value))
        return {"kind": "weights", "value": deepcopy(value.state_dict())}
    if isinstance(value, nn.Parameter) or callable(value):
        return KEEP
    if isinstance(value, Tensor):
        return value.detach().clone()
    if isinstance(value, list | tuple):
        return [_pack(item, seen) for item in value]
    if isinstance(value, dict):
        return {"kind": "dict", "value": {key: _pack(item, seen) for key, item in value.items()}}
    if isinstance(value, int | float | str | None):
        return value
    if not hasattr(value, "__dict__"):
        raise InputError(f"Cannot save the method's {type(value).__name__}. Use a list or tensor.")
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    return {"kind": "object", "class": name, "value": _pack(vars(value), seen)}


def _unpack(own: Any, packed: Any, model: Adapter) -> Any:
    """`own` is what stands in the packed value's place now, if anything."""
    if isinstance(packed, Tensor):
        return packed.to(model.device, copy=True)
    if isinstance(packed, list):
        present = [*(own or ()), *[None] * len(packed)]
        return [_unpack(old, item, model) for old, item in zip(present, packed, strict=False)]
    if not isinstance(packed, dict):
        return packed
    if packed["kind"] == "weights":
        own.load_state_dict(deepcopy(packed["value"]))
    elif packed["kind"] == "dict":
        own = {} if own is None else own
        values = {k: _unpack(own.get(k), item, model) for k, item in packed["value"].items()}
        own.clear()
        own.update(values)
    elif packed["kind"] == "object":
        own = _blank(packed["class"]) if own is None else own
        _unpack(vars(own), packed["value"], model)
    return own


def _blank(name: str) -> Any:
    """A file cannot have any other package imported, nor any code run."""
    if not name.startswith("tta.methods."):
        raise InputError(f"The state holds a {name}. The method must make it in start().")
    return object.__new__(pkgutil.resolve_name(name))
