"""`predictions.json`: detections in COCO's result format."""

from collections.abc import Sequence
from pathlib import Path

from tta.data.images import Images
from tta.data.samples import Benchmark, Boxes, by_domain
from tta.tasks.class_mapping import names_of
from tta.tasks.detection.average_precision import coco_records
from tta.tasks.writer import Spool, Writer
from tta.utils.files import atomic


class CocoWriter(Writer):
    def __init__(self, folder: Path, benchmark: Benchmark, images: Images) -> None:
        super().__init__(folder, benchmark, images)
        self.spool = Spool(folder)
        self.has_domains = len(by_domain(images.samples)) > 1
        self.classes = names_of(benchmark)
        self.category_ids = benchmark.category_ids or range(1, len(self.classes) + 1)

    def add(self, index: int, prediction: Boxes, original: Boxes, names: Sequence[str]) -> None:
        sample, size = self.images.samples[index], self.images.original_size(index)
        image_id = index + 1 if sample.id is None else sample.id
        records = coco_records(prediction, size, image_id, self.category_ids)
        for record, label in zip(records, prediction.labels.tolist(), strict=True):
            if not self.benchmark.labelled:
                record |= {"file_name": sample.name, "category": self.classes[label]}
            if self.has_domains:
                record["domain"] = sample.domain
            self.spool.add(record)

    def close(self) -> None:
        with atomic(self.folder / "predictions.json") as path, path.open("w") as file:
            file.write("[")
            for number, line in enumerate(self.spool.lines()):
                file.write(f",{line}" if number else line)
            file.write("]\n")
