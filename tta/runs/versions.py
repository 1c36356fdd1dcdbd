"""Which code a result came from."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tta.config.instantiate import custom_code_digests
from tta.utils.files import file_digest, fingerprint

LIBRARIES = ("torch", "torchvision", "transformers", "timm")
PACKAGE = Path(__file__).parents[1]


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@cache
def _package_digests() -> list[str]:
    """Reports are left out: a new figure changes no score."""
    files = sorted(PACKAGE.rglob("*.py"))
    return [file_digest(file) for file in files if not file.is_relative_to(PACKAGE / "report")]


def code_digest(options: Mapping[str, Any]) -> str:
    """Of this package, its libraries' versions, and the user's modules that `options` name."""
    return fingerprint([_package_digests(), library_versions(), custom_code_digests(options)])
