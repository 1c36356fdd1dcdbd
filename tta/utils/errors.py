"""Errors that the user can mend."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(Exception):
    """A wrong option or file. The message names cause and remedy, and is shown alone."""


@contextmanager
def memory_advice() -> Iterator[None]:
    """torch has an error class of its own for a GPU's memory, but only words for the CPU's."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        words = ("out of memory", "can't allocate memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(word in str(error) for word in words):
            raise
        raise InputError(
            "Out of memory. Lower batch_size, image_size or budget; in source training, "
            "architecture.training.images_per_pass."
        ) from error


def suggest(wrong: str, known: Iterable[str]) -> str:
    known = sorted(known)
    close = difflib.get_close_matches(wrong, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def some(names: Iterable[object], limit: int = 4) -> str:
    """List the first few names, for a message that stays short."""
    remaining = iter(names)
    shown = ", ".join(str(name) for name in islice(remaining, limit))
    hidden = sum(1 for _ in remaining)
    return f"{shown} and {hidden} more" if hidden else shown


@contextmanager
def needing(package: str, extra: str, purpose: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {package}. Run pip install '.[{extra}]' in tta-lab's checkout."
        ) from error
