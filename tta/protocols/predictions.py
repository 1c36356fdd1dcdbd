"""The files that hold a run's predictions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import Image

from tta.data.images import Images
from tta.data.samples import Benchmark, Boxes, Category, Label, Sample, by_domain
from tta.files import atomic, write_json
from tta.metrics.boxes import coco_records
from tta.report.tables import write_csv


class Predictions:
    """Masks are written as they come, and classes and boxes at the end."""

    def __init__(self, folder: Path, benchmark: Benchmark, images: Images) -> None:
        self.folder, self.benchmark, self.images = folder, benchmark, images
        self.several = len(by_domain(images.samples)) > 1
        self.masks = _mask_names(images.samples) if benchmark.task == "segmentation" else []
        self.records: list[Any] = []

    def add(self, index: int, found: Label, model_says: str | None) -> None:
        sample = self.images.samples[index]
        if isinstance(found, Category):
            self.records.append((sample.name, sample.domain, model_says, round(found.score, 6)))
        elif isinstance(found, Boxes):
            ids = self.benchmark.category_ids or range(1, len(self.benchmark.classes) + 1)
            image_id = index + 1 if sample.id is None else sample.id
            records = coco_records(found, self.images.original_size(index), image_id, ids)
            domain = {"domain": sample.domain} if self.several else {}
            self.records += [record | domain for record in records]
        else:
            with atomic(self.folder / f"predictions/{self.masks[index]}.png") as path:
                Image.fromarray(found.numpy()).save(path, compress_level=1)

    def close(self) -> None:
        if self.benchmark.task == "detection":
            write_json(self.folder / "predictions.json", self.records, indent=None)
        elif self.benchmark.task == "classification":
            header = "image", "domain", "prediction", "confidence"
            write_csv(self.folder / "predictions.csv", header, self.records)


def _mask_names(samples: Sequence[Sample]) -> list[str]:
    """The images' stems, or their domains and whole paths if two masks would share a file."""
    stems = [PurePosixPath(sample.name).stem for sample in samples]
    if max(Counter(map(str.lower, stems)).values()) == 1:
        return stems
    return [f"{sample.domain}/{sample.name}" for sample in samples]
