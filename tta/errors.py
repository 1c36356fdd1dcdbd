"""Errors that the user can mend."""

import difflib
from collections.abc import Iterable
from itertools import islice


class InputError(Exception):
    """A wrong option or file. The message names cause and remedy, and is shown alone."""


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
