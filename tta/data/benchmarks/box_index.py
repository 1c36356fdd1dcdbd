"""The boxes of many images as a few arrays, which are cached when they are slow to derive."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from tta.data.formats.objects import Object
from tta.utils.files import atomic, fingerprint, stamps

VERSION = 1  # Raise it when the same files would give another index.


@dataclass(frozen=True)
class BoxIndex:
    names: np.ndarray  # (images,)
    ends: np.ndarray  # (images,): where each image's objects end.
    rows: np.ndarray  # (objects, 6): xyxy in pixels, class index and crowd.

    @classmethod
    def of(cls, names: Sequence[str], objects: Sequence[Sequence[Object]]) -> Self:
        rows = ((*box, label, crowd) for image in objects for box, label, crowd in image)
        ends = np.cumsum([len(image) for image in objects], dtype=np.int64)
        return cls(np.array(names, str), ends, np.fromiter(rows, (np.float32, 6)))

    @classmethod
    def cached(
        cls, cache_dir: Path, files: Sequence[Path], options: object, build: Callable[[], Self]
    ) -> Self:
        """It is built again when a file changes, or the cached one is damaged."""
        path = cache_dir / f"indexes/{fingerprint([VERSION, stamps(files), options])}.npz"
        with suppress(FileNotFoundError, EOFError, ValueError, BadZipFile), np.load(path) as arrays:
            return cls(**arrays)
        index = build()
        with atomic(path) as scratch:
            np.savez(scratch, **vars(index))
        return index

    def objects(self, position: int) -> list[Object]:
        rows = self.rows[self.ends[position - 1] if position else 0 : self.ends[position]].tolist()
        return [(row[:4], int(row[4]), bool(row[5])) for row in rows]
