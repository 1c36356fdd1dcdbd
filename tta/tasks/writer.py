"""Writing a run's predictions as they come."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from tta.data.images import Images
from tta.data.samples import Benchmark


class Writer:
    def __init__(self, folder: Path, benchmark: Benchmark, images: Images) -> None:
        self.folder, self.benchmark, self.images = folder, benchmark, images

    def add(self, index: int, prediction: Any, original: Any, names: Sequence[str]) -> None:
        """`prediction` has the dataset's class numbers, and `original` those of `names`."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class Spool:
    """Records that wait on disk, not in memory, until their file can be written whole."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile("w+", dir=folder)  # noqa: SIM115 (`lines` closes it)

    def add(self, record: object) -> None:
        self._file.write(json.dumps(record, allow_nan=False) + "\n")

    def lines(self) -> Iterator[str]:
        """Each record as a line of JSON. They can be read once."""
        with self._file as file:
            file.seek(0)
            yield from file
