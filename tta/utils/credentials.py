"""Keeping credentials out of everything that is saved or logged."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tta.utils.errors import InputError

HIDDEN = "[hidden]"
SECRET_NAME = re.compile(r"(^|[._])(api_?key|(access|secret)_key|token|password|secret)$", re.I)
URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
SHORTEST = 12  # A shorter value of a variable could be part of an ordinary name.


def _secrets() -> list[str]:
    return [v for k, v in os.environ.items() if SECRET_NAME.search(k) and len(v) >= SHORTEST]


def scrubbed(value: Any, name: str = "") -> Any:
    """Text, or nested containers of it, with what looks like a credential hidden."""
    if isinstance(value, Mapping):
        return {key: scrubbed(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, name) for item in value]
    if not isinstance(value, str):
        return value
    for secret in _secrets():
        value = value.replace(secret, HIDDEN)
    return HIDDEN if SECRET_NAME.search(name) else URL_LOGIN.sub(HIDDEN, value)


def refuse_credentials(arguments: Iterable[str]) -> None:
    """Hydra and W&B each save the command line, before anything here could hide a part of it."""
    for argument in arguments:
        name, _, value = argument.lstrip("+").partition("=")
        if value and "${" not in value and scrubbed(value, name) != value:
            raise InputError(
                f"{name} holds a credential, and the command line is saved with the run. "
                "Set it in the environment, such as WANDB_API_KEY or HF_TOKEN."
            )
