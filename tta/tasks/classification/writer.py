"""`predictions.csv`: a line for each predicted class, under the model's own name for it."""

import json
from collections.abc import Sequence
from pathlib import Path

from tta.data.images import Images
from tta.data.samples import Benchmark, Category
from tta.tasks.class_mapping import distinct_names
from tta.tasks.writer import Spool, Writer
from tta.utils.files import write_csv


class CsvWriter(Writer):
    def __init__(self, folder: Path, benchmark: Benchmark, images: Images) -> None:
        super().__init__(folder, benchmark, images)
        self.spool = Spool(folder)

    def add(
        self, index: int, prediction: Category, original: Category, names: Sequence[str]
    ) -> None:
        sample, names = self.images.samples[index], distinct_names(tuple(names))
        predicted = original.classes()
        for number, score in predicted.items():
            self.spool.add([sample.name, sample.domain, names[number], round(score, 6)])
        if not predicted:
            self.spool.add([sample.name, sample.domain, "", ""])

    def close(self) -> None:
        header = "image", "domain", "prediction", "confidence"
        write_csv(self.folder / "predictions.csv", header, map(json.loads, self.spool.lines()))
