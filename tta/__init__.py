"""Test-time adaptation of vision models from a few unlabelled images.

The names here are the public interface. Each is imported on first use, because torch is slow to
load and `tta --help` does not need it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tta.utils.errors import InputError

if TYPE_CHECKING:
    from tta.api.pool import adapt
    from tta.api.report import Report, report_of
    from tta.api.scoring import evaluate
    from tta.api.stream import Online
    from tta.methods.base import Method
    from tta.methods.online import Learner, OnlineMethod
    from tta.models.adapter import Adapter
    from tta.models.rows import Rows

__all__ = [
    "Adapter",
    "InputError",
    "Learner",
    "Method",
    "Online",
    "OnlineMethod",
    "Report",
    "Rows",
    "adapt",
    "evaluate",
    "report_of",
]
_HOMES = {
    "Adapter": "models.adapter",
    "Learner": "methods.online",
    "Method": "methods.base",
    "Online": "api.stream",
    "OnlineMethod": "methods.online",
    "Report": "api.report",
    "Rows": "models.rows",
    "adapt": "api.pool",
    "evaluate": "api.scoring",
    "report_of": "api.report",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tta' has no attribute {name!r}")
    return getattr(import_module(f"tta.{_HOMES[name]}"), name)
