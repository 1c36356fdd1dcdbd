"""Finding a network's weights in a file that other training code wrote."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

MAX_DEPTH = 4
Weights = dict[str, Tensor]


def flattened(content: Any, kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value of a kind in nested dictionaries, with their keys joined by dots."""
    if isinstance(content, Mapping):
        for key, value in content.items():
            if isinstance(key, str):  # Optimisers number their state.
                yield from flattened(value, kind, f"{prefix}{key}.")
    elif isinstance(content, kind):
        yield prefix[:-1], content


def under_prefixes(weights: Weights) -> Iterator[tuple[str, Weights]]:
    """The weights as they are, and below each leading part of their names, such as `module.`."""
    leading = {key[: dot.end()] for key in weights for dot in re.finditer(r"\.", key)}
    for prefix in sorted({"", *leading}, key=lambda prefix: (len(prefix), prefix)):
        if prefix.count(".") <= MAX_DEPTH:
            yield prefix, {k[len(prefix) :]: v for k, v in weights.items() if k.startswith(prefix)}


def renamed(weights: Weights, rules: Mapping[str, str | None]) -> Weights:
    """Rewrite each name by the first pattern that it matches. `None` drops the weight."""
    result = {}
    for key, value in weights.items():
        pattern = next((pattern for pattern in rules if re.search(pattern, key)), None)
        if pattern is None:
            result[key] = value
        elif (replacement := rules[pattern]) is not None:
            result[re.sub(pattern, replacement, key, count=1)] = value
    return result
