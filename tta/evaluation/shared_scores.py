"""The work that a sweep's jobs share, also across processes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from tta.evaluation.evaluator import Evaluation
from tta.tasks.base import Task
from tta.utils.files import write_json


@dataclass(frozen=True)
class SharedWork:
    task: Task[Any]
    folder: Path | None = None  # Outside a sweep there is none, and nothing is kept.
    key: str = ""  # Of the source model and the scored images.

    @property
    def images(self) -> Path | None:
        return self.folder and self.folder / "images"

    def known_scores(self) -> Evaluation | None:
        if not self.folder:
            return None
        try:
            stored = Evaluation(**json.loads((self.folder / f"{self.key}.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None
        return replace(
            stored,
            examples={
                int(index): self.task.from_json(label) for index, label in stored.examples.items()
            },
        )

    def keep_scores(self, scores: Evaluation) -> Evaluation:
        if self.folder:
            examples = {index: self.task.to_json(label) for index, label in scores.examples.items()}
            write_json(self.folder / f"{self.key}.json", vars(scores) | {"examples": examples})
        return scores

    def source_scores(self, compute: Callable[[], Evaluation]) -> Evaluation:
        """The first job to ask computes them, and others wait."""
        if not self.folder:
            return compute()
        with FileLock(self.folder / f"{self.key}.lock"):
            return self.known_scores() or self.keep_scores(compute())
