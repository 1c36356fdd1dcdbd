"""Class names as people write them."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from tta.errors import InputError, some


def plain(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return unicodedata.normalize("NFC", name).strip().casefold().replace("_", " ")


class ClassIndex:
    """Looks classes up by name."""

    def __init__(self, classes: Iterable[str]) -> None:
        self.names = tuple(classes)
        self.positions = {plain(name): index for index, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return plain(name) in self.positions

    def get(self, name: str) -> int:
        """-1 for an unknown name."""
        return self.positions.get(plain(name), -1)

    def require(self, name: str, where: Path | str) -> int:
        if (index := self.get(name)) < 0:
            raise InputError(
                f"{where} names the class {name!r}, which is not one of {some(self.names, 12)}."
            )
        return index
