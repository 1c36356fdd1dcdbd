"""The files that hold a run's predictions."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import Any

from PIL import Image

from tta.data.images import Images
from tta.data.samples import Benchmark, Boxes, Category, Label, Sample, by_domain
from tta.files import atomic
from tta.metrics.boxes import coco_records
from tta.protocols.classes import distinct_names
from tta.report.tables import write_csv


class Predictions:
    """Masks are written as they come. Classes and boxes wait on disk, not in memory."""

    def __init__(self, folder: Path, benchmark: Benchmark, images: Images) -> None:
        self.folder, self.benchmark, self.images = folder, benchmark, images
        self.several = len(by_domain(images.samples)) > 1
        self.masks = _mask_names(images.samples) if benchmark.task == "segmentation" else []
        self.lines = TemporaryFile("w+", dir=folder)  # noqa: SIM115 (`close` closes it)

    def add(self, index: int, found: Label, model_classes: tuple[str, ...]) -> None:
        """A `Category` has the model's own numbers, and other labels the dataset's."""
        sample, benchmark = self.images.samples[index], self.benchmark
        if isinstance(found, Category):
            own = distinct_names(model_classes)
            lines: list[Any] = [
                (own[number], round(score, 6)) for number, score in found.classes().items()
            ]
            for line in lines or [("", "")]:
                self._note([sample.name, sample.domain, *line])
        elif isinstance(found, Boxes):
            ids = benchmark.category_ids or range(1, len(benchmark.classes) + 1)
            image_id = index + 1 if sample.id is None else sample.id
            classes = distinct_names(tuple(benchmark.classes))
            records = coco_records(found, self.images.original_size(index), image_id, ids)
            for record, label in zip(records, found.labels.tolist(), strict=True):
                names = {"file_name": sample.name, "category": classes[label]}
                record |= {} if benchmark.labelled else names
                self._note(record | ({"domain": sample.domain} if self.several else {}))
        else:
            with atomic(self.folder / f"predictions/{self.masks[index]}.png") as path:
                Image.fromarray(found.numpy()).save(path, compress_level=1)

    def _note(self, record: object) -> None:
        self.lines.write(json.dumps(record, allow_nan=False) + "\n")

    def close(self) -> None:
        with self.lines as lines:
            lines.seek(0)
            if self.benchmark.task == "detection":
                with atomic(self.folder / "predictions.json") as path, path.open("w") as file:
                    file.write("[")
                    file.writelines(f"{',' * bool(n)}{line}" for n, line in enumerate(lines))
                    file.write("]\n")
            elif self.benchmark.task == "classification":
                header = "image", "domain", "prediction", "confidence"
                write_csv(self.folder / "predictions.csv", header, map(json.loads, lines))


def _mask_names(samples: Sequence[Sample]) -> list[str]:
    """The images' stems, or their domains and whole paths if two masks would share a file."""
    stems = [PurePosixPath(sample.name).stem for sample in samples]
    if max(Counter(map(str.lower, stems)).values()) == 1:
        return stems
    return [f"{sample.domain}/{sample.name}" for sample in samples]
