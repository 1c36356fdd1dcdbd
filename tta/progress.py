"""Progress bars that also read well in a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, title: str, **options: Any) -> tqdm:
    """A bar with the time left. Work that ends within a moment shows none."""
    interval = 0.5 if sys.stderr.isatty() else 20
    return tqdm(items, title, leave=False, mininterval=interval, delay=interval, **options)
