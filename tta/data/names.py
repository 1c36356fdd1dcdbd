"""Class names as people write them."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from tta.utils.errors import InputError, some


@lru_cache(2**15)
def normalised_name(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    words = unicodedata.normalize("NFC", name).casefold().split()  # Also at no-break spaces.
    return " ".join(words).replace("_", " ")


def is_background(name: str) -> bool:
    """LabelMe spells it `_background_`."""
    return normalised_name(name).strip() == "background"


def distinct(names: Iterable[str]) -> list[str]:
    """The first spelling of each name, in order."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(normalised_name(name), name.strip())
    return list(first.values())


class ClassIndex:
    """Looks classes up by name. `dropped` are names that labels may have, but that do not count."""

    def __init__(self, classes: Iterable[str], dropped: Iterable[str] = ()) -> None:
        self.names = tuple(classes)
        self.positions = {normalised_name(name): -1 for name in dropped}
        self.positions |= {normalised_name(name): index for index, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return normalised_name(name) in self.positions

    def get(self, name: str) -> int:
        """-1 for a dropped or unknown name."""
        return self.positions.get(normalised_name(name), -1)

    def require(self, name: str, where: Path | str) -> int:
        """-1 for a dropped name."""
        if (index := self.positions.get(normalised_name(name))) is None:
            raise InputError(
                f"{where} names the class {name!r}, which is not one of {some(self.names, 12)}."
            )
        return index
