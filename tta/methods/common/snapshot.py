"""Copies of a method's attributes that `torch.load(weights_only=True)` accepts, and the way back.

Tensors, numbers, strings, lists and tuples stand for themselves. Anything else is a dictionary:

    {"state_dict": ...}   a module, an optimiser, or whatever else has `state_dict`
    {"items": ...}        a dictionary
    {"parameter": ...}    a parameter that belongs to no saved module
    {"attributes": ...}   any other object, which only a user's method holds
    {}                    what is saved elsewhere, or is a function

No class is named. Objects are restored in place, so the method must have made them already.
"""

from collections.abc import Mapping
from copy import copy, deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tta.utils.errors import InputError


def snapshot(values: Mapping[str, Any]) -> dict[str, Any]:
    """It shares no memory with `values`."""
    return _Writer(values).each(values)


class _Writer:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.modules = [value for value in values.values() if isinstance(value, nn.Module)]
        self.written: set[int] = set()

    @cached_property
    def module_parameters(self) -> set[nn.Parameter]:
        return {parameter for module in self.modules for parameter in module.parameters()}

    def each(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: self.write(value) for key, value in values.items()}

    def write(self, value: Any) -> Any:
        if isinstance(value, nn.Parameter):
            return {} if value in self.module_parameters else {"parameter": _cloned(value)}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Tensor | int | float | str | None):
            return _cloned(value)
        if isinstance(value, list):
            return [self.write(item) for item in value]
        if isinstance(value, tuple):
            return tuple(self.write(item) for item in value)
        if isinstance(value, dict):
            return {"items": self.each(value)}
        is_function = callable(value) and not isinstance(value, nn.Module)
        if is_function or id(value) in self.written:
            return {}
        if hasattr(value, "state_dict"):
            self.written.add(id(value))
            return {"state_dict": _cloned(value.state_dict())}
        if hasattr(value, "__dict__"):
            return {"attributes": self.each(vars(value))}
        raise InputError(f"Cannot save the method's {type(value).__name__}. Use a list or tensor.")


def restored(current: Any, saved: Any, device: torch.device) -> Any:
    """The value that `saved` is a copy of. `current` stands in its place now, or is None."""
    if isinstance(saved, Tensor):
        return saved.to(device, copy=True)
    if isinstance(saved, list | tuple):
        present = dict(enumerate(current)) if isinstance(current, list | tuple) else {}
        return type(saved)(restored(present.get(n), item, device) for n, item in enumerate(saved))
    if not isinstance(saved, dict):
        return saved
    if not saved:
        return current
    if "items" in saved:
        return _restore_items({} if current is None else current, saved["items"], device)
    if current is None:
        raise InputError("The state holds an object that the method must make in start().")
    if "parameter" in saved:
        current.detach().copy_(saved["parameter"])
    elif "attributes" in saved:
        _restore_items(vars(current), saved["attributes"], device)
    elif isinstance(current, nn.Module):
        current.load_state_dict(saved["state_dict"])
    else:  # Unlike a module, an optimiser keeps the tensors that it is given.
        current.load_state_dict(_cloned(saved["state_dict"]))
    return current


def _restore_items(current: dict[Any, Any], saved: Mapping[Any, Any], device: torch.device) -> Any:
    items = {key: restored(current.get(key), item, device) for key, item in saved.items()}
    current.clear()
    current.update(items)
    return current


def _cloned(value: Any) -> Any:
    """`deepcopy` is slower, and would copy the whole of a batch for the view of one image."""
    if isinstance(value, Tensor):
        return value.detach().clone()
    if isinstance(value, list):
        return [_cloned(item) for item in value]
    if isinstance(value, dict):
        clone = copy(value)  # It keeps the versions that a module notes on its state.
        for key, item in value.items():
            clone[key] = _cloned(item)
        return clone
    return deepcopy(value)
