"""Scoring predictions one image at a time: overall, by domain, and over a stream's windows."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from tta.data.images import Images
from tta.data.samples import Benchmark, Category, Label, by_domain
from tta.metrics.calibration import reliability
from tta.models.adapter import Adapter
from tta.models.rows import Rows
from tta.progress import progress
from tta.protocols.classes import distinct_names, rename
from tta.protocols.predictions import Predictions
from tta.protocols.tallies import TALLIES, Tally
from tta.report.words import in_words

HEADLINE = {"classification": "accuracy", "detection": "ap50", "segmentation": "miou"}
EXAMPLES = {"classification": 18, "detection": 4, "segmentation": 4}


def headline_metric(benchmark: Benchmark) -> str:
    return benchmark.metric or HEADLINE[benchmark.task]


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    examples: dict[int, Label]  # Predictions for randomly drawn images, for the run's picture.
    reliability: list[list[float]]  # The count, mean confidence and share correct of each bin.
    windows: list[float]  # The headline score of each part of a stream.


class Scoreboard:
    """Takes one model's rows for each image. With a `folder` it writes the predictions too."""

    def __init__(self, benchmark: Benchmark, images: Images, folder: Path | None = None) -> None:
        self.benchmark, self.images = benchmark, images
        self.kind = TALLIES[benchmark.task]
        self.domains: dict[str, Tally] = defaultdict(self.kind)
        self.window: Tally = self.kind()
        self.predictions = folder and Predictions(folder, benchmark, images)
        count = EXAMPLES[benchmark.task]
        self.shown = set(random.Random(0).sample(range(len(images)), min(count, len(images))))
        self.windows: list[float] = []
        self.examples: dict[int, Label] = {}

    def truth(self, index: int) -> Label | None:
        return self.images.label(index) if self.benchmark.labelled else None

    @torch.no_grad()
    def add(self, index: int, model: Adapter, rows: Rows, truth: Label | None) -> None:
        size, classes = self.images.original_size(index), self.benchmark.classes
        decoded = model.decode(rows, size).to("cpu")
        found = rename(decoded, model.classes, classes)
        if truth is not None:
            tally = self.kind.of(found, truth, index + 1, size, len(classes))
            self.domains[self.images.samples[index].domain] += tally
            self.window += tally
        if self.predictions:
            self.predictions.add(
                index, decoded if isinstance(decoded, Category) else found, model.classes
            )
        if index in self.shown:
            self.examples[index] = found
            if isinstance(found, Category) and isinstance(decoded, Category):
                self.examples[index] = replace(found, name=_caption(decoded, model))

    def add_batch(
        self, batch: Iterable[int], model: Adapter, rows: Rows, truths: Sequence[Label | None]
    ) -> None:
        for index, own, truth in zip(batch, rows.split(), truths, strict=True):
            self.add(index, model, own, truth)

    def close_window(self) -> float:
        """The headline score of the images since the last call."""
        window, self.window = self.window, self.kind()
        self.windows.append(window.scores(self.benchmark)[headline_metric(self.benchmark)])
        return self.windows[-1]

    def finish(self) -> Evaluation:
        """Several domains each count the same, whatever their sizes."""
        if self.predictions:
            self.predictions.close()
        if not self.benchmark.labelled:
            return Evaluation({}, self.examples, [], [])
        names = by_domain(self.images.samples)
        domains = {name: self.domains[name].scores(self.benchmark) for name in names}
        scores, *others = domains.values()
        if others:
            scores = _mean([scores, *others]) | {"per_domain": domains}
        bins = sum(tally.bins for tally in self.domains.values())
        return Evaluation(scores, self.examples, reliability(bins), self.windows)


def _caption(prediction: Category, model: Adapter) -> str:
    """A prediction in the model's own words."""
    names = distinct_names(model.classes)
    words = [model.descriptions.get(names[i], names[i]) for i in prediction.classes()]
    return " + ".join(map(in_words, words)) or "(none)"


def _mean(scores: list[Any]) -> Any:
    """Of numbers, or of dictionaries key by key. A domain that lacks a score is left out."""
    scores = [score for score in scores if score is not None]
    if scores and isinstance(scores[0], dict):
        return {key: _mean([s.get(key) for s in scores]) for key in dict.fromkeys(chain(*scores))}
    return fmean(scores) if scores else None


@torch.no_grad()
def evaluate(
    model: Adapter,
    benchmark: Benchmark,
    images: Images,
    batch_size: int,
    folder: Path | None = None,
) -> Evaluation:
    """Score a frozen model, and write its predictions into `folder` if one is given.

    With neither labels nor a folder, only the images for the run's picture are run.
    """
    board = Scoreboard(benchmark, images, folder)
    wanted = range(len(images)) if benchmark.labelled or folder else sorted(board.shown)
    for start in progress(range(0, len(wanted), batch_size), "Predicting", unit="batch"):
        found = images.readable(wanted[start : start + batch_size])
        predicted = model.predict(list(found.values())) if found else ()
        for index, rows in zip(found, predicted, strict=True):
            board.add(index, model, rows, board.truth(index))
    return board.finish()
