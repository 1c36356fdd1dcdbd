"""Checking values against types, and building the object that `_target_` names."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import (
    ConfigDict,
    TypeAdapter,
    ValidationError,
)

from tta.utils.errors import InputError, suggest
from tta.utils.files import file_digest


def checked(kind: Any, value: Any, key: str) -> Any:
    """Convert a value to a type, or explain what is wrong with the option `key`."""
    try:
        strict = ConfigDict(arbitrary_types_allowed=True, extra="forbid", allow_inf_nan=False)
        return TypeAdapter(tuple[kind], config=strict).validate_python([value])[0]
    except ValidationError as error:
        first = error.errors()[0]
        # The other parts of a location are list positions and union members.
        names = [part for part in first["loc"] if isinstance(part, str) and part.isidentifier()]
        option = ".".join(filter(None, [key, *names]))
        raise InputError(f"{option}={first['input']} is not valid. {first['msg']}.") from error


def prepare(config: Mapping[str, Any], key: str) -> partial[Any]:
    """Bind the callable that `_target_` names to the other values, checked by its annotations."""
    if "_target_" not in config:
        raise InputError(f"{key} has no _target_. Name the class or function that it builds.")
    try:
        named = config["_target_"]
        target: Callable[..., Any] = named if callable(named) else pkgutil.resolve_name(named)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {key}._target_={config['_target_']}: {error}") from error
    parameters = inspect.signature(target).parameters
    labels = {"_target_", "name"} - parameters.keys()
    options = {name: value for name, value in config.items() if name not in labels}
    hints = get_type_hints(
        target.__init__ if inspect.isclass(target) else target, include_extras=True
    )
    for name, value in options.items():
        if name not in parameters:
            raise InputError(f"There is no option {key}.{name}. {suggest(name, parameters)}")
        options[name] = checked(hints.get(name, Any), value, f"{key}.{name}")
    return partial(target, **options)


def instantiate(config: Mapping[str, Any], key: str = "", **arguments: Any) -> Any:
    return build(prepare(config, key), key, **arguments)


def build(prepared: partial[Any], key: str, **arguments: Any) -> Any:
    try:
        inspect.signature(prepared).bind(**arguments)
    except TypeError as error:
        raise InputError(f"The options of {key} are incomplete: {error}.") from error
    return prepared(**arguments)


def custom_code_digests(options: Mapping[str, Any]) -> list[str]:
    """Of the files outside of this package that any `_target_` in `options` lies in."""
    digests = []
    for key, value in options.items():
        if isinstance(value, Mapping):
            digests += custom_code_digests(value)
        elif key == "_target_" and not value.startswith("tta."):
            module = inspect.getmodule(inspect.unwrap(pkgutil.resolve_name(value)))
            if file := getattr(module, "__file__", None):
                digests.append(file_digest(Path(file)))
    return digests
