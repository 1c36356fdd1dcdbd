"""Counting what a reader converts, merges or ignores."""

from collections import Counter, defaultdict
from collections.abc import Callable

from tta.utils.errors import some


class Notes:
    """Counts are kept by image, so that those of a split that is not used can be left out."""

    def __init__(self) -> None:
        self.general: list[str] = []
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def say(self, sentence: str) -> None:
        if sentence not in self.general:
            self.general.append(sentence)

    def count(self, what: str, image: str, number: int = 1) -> None:
        self.counts[what][image] += number

    def lines(self, is_used: Callable[[str], bool]) -> list[str]:
        lines = list(self.general)
        for what, by_image in self.counts.items():
            if used := {image: n for image, n in by_image.items() if n and is_used(image)}:
                lines.append(f"{what}: {sum(used.values()):,} ({some(used, 2)}).")
        return lines
