"""Turning the arguments of the Python interface into a session."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn

from tta.config.compose import architecture_of, compose, overridden
from tta.config.instantiate import checked
from tta.config.schema import SessionSettings
from tta.data.pixels.raster import Range
from tta.engine.session import Session
from tta.methods.base import Method
from tta.models.inspection.preprocessing import Preprocess
from tta.models.load import wrap
from tta.utils.errors import InputError, memory_advice
from tta.utils.options import Name, PixelBounds, Several
from tta.utils.randomness import RandomState, global_generator


@contextmanager
def isolated(random: RandomState | int, method: type[Method] = Method) -> Iterator[None]:
    """With gradients whatever the caller's mode, and with its random state as it was afterwards.

    A user's own `method` may seed or fork torch's global generator, so it runs on that one.
    """
    state = RandomState(random) if isinstance(random, int) else random
    is_custom = not method.__module__.startswith("tta.")
    generator = global_generator() if is_custom else nullcontext()
    with state, generator, torch.inference_mode(False), memory_advice():
        yield


def checked_range(pixel_range: Any) -> Range | None:
    return checked(PixelBounds | None, pixel_range, "pixel_range")


def checked_names(names: Any, argument: str) -> list[str]:
    if not isinstance(names, Sequence) or isinstance(names, str):
        raise InputError(f"{argument} must be a list of the classes' names.")
    return checked(Several[Name], list(names), argument)


def open_session(
    model: nn.Module,
    method: str | type[Method],
    options: Mapping[str, Any] | None,
    preprocess: Preprocess | None,
    head: str | None,
    device: str | torch.device | None,
    class_names: Sequence[str] | None = None,
    **values: Any,
) -> Session:
    """Around a copy of `model`. `values` are other keys of `SessionSettings`, or None."""
    weight = next(model.parameters(), None) if isinstance(model, nn.Module) else None
    if weight is None:
        raise InputError(f"The model must be an nn.Module with weights, not {type(model)}.")
    if not isinstance(method, str | type):
        raise InputError(f"method must be a name or a subclass of tta.Method, not {method!r}.")
    with isolated(0):
        adapter = wrap(model, preprocess, head)
        if class_names is not None:
            adapter.rename_classes(checked_names(class_names, "class_names"))
        architecture = architecture_of(adapter.family, adapter.task)
        values["device"] = str(device or weight.device)
        config = compose(architecture, method if isinstance(method, str) else None, values)
        if not isinstance(method, str):
            config["method"] = {"name": method.__name__, "_target_": method}
        config["method"] = overridden(config["method"], options or {})
        seeding = isolated if isinstance(method, str) else partial(isolated, method=method)
        session = Session(checked(SessionSettings, config, ""), adapter.task, seeding, "options")
        if needed := sorted(set(session.method_class.uses) - {"guide"}):
            raise InputError(
                f"method={session.method_name} needs {' and '.join(needed)}. Run it with tta."
            )
        session.load(adapter, architecture["longest_side"])
    return session
