"""Classification. A label is a `Category`."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from tta.data.images import Images
from tta.data.names import ClassIndex
from tta.data.samples import Benchmark, Category, Size
from tta.tasks.agreement import Agreement, GuardLimits
from tta.tasks.base import Task
from tta.tasks.class_mapping import distinct_names
from tta.tasks.classification.agreement import ClassAgreement, MultiLabelAgreement
from tta.tasks.classification.metric import Accuracy
from tta.tasks.classification.picture import class_name, classes_sheet
from tta.tasks.classification.tally import AccuracyTally
from tta.tasks.classification.words import in_words
from tta.tasks.classification.writer import CsvWriter
from tta.tasks.pictures import Example, blank_panel
from tta.tasks.writer import Writer
from tta.utils.errors import InputError


class Classification(Task[Category]):
    name = "classification"
    usual_architecture = "resnet"
    unit = "images"
    metric = Accuracy
    tally = AccuracyTally
    headline = "accuracy"
    per_class = "accuracy_per_class"
    guard_limits = GuardLimits(
        probes=128,
        counted="classes",
        min_diversity=0.9,
        min_kept=0.55,
        min_consistency=0.21,
        kept_instead=0.55,
        always_needs_consistency=True,
    )
    example_count = 18
    has_panels = False

    def writer(self, folder: Path, benchmark: Benchmark, images: Images) -> Writer:
        return CsvWriter(folder, benchmark, images)

    def agreement(self, original: Sequence[Category], augmented: Sequence[Category]) -> Agreement:
        if any(category.probabilities for category in original):
            return MultiLabelAgreement(original, augmented)
        return ClassAgreement(original, augmented)

    def reference(self, prediction: Category, probs: Tensor) -> Category:
        return replace(prediction, probabilities=tuple(probs[0].tolist()))

    def class_counts(self, label: Category) -> Counter[int]:
        return Counter([label.index])

    def _renumber(self, label: Category, table: Tensor) -> Category:
        return replace(label, index=int(table[label.index]))

    def panel(
        self, image: Tensor, label: Category, target: Category, classes: Sequence[str]
    ) -> Image.Image:
        return blank_panel(image)

    def draw_legend(
        self,
        draw: ImageDraw.ImageDraw,
        corner: tuple[int, int],
        label: Category,
        classes: Sequence[str],
    ) -> None:
        draw.text(corner, class_name(label, classes), "black", ImageFont.load_default(13))

    def captioned(self, prediction: Category, original: Category, names: Sequence[str]) -> Category:
        words = [in_words(names[index]) for index in original.classes()]
        return replace(prediction, name=" + ".join(words) or "(none)")

    def comparison(
        self, examples: Sequence[Example], titles: Sequence[str], classes: Sequence[str]
    ) -> Image.Image:
        return classes_sheet(examples, titles, classes)

    def to_json(self, label: Category) -> Any:
        return [label.index, label.score, label.name]

    def from_json(self, value: Any) -> Category:
        return Category(*value)

    def to_python(
        self, logits: Tensor, labels: Iterable[Category], sizes: Sequence[Size], first: int
    ) -> Tensor:
        return logits

    def from_python(self, value: Any, size: Size, classes: Sequence[str], first: int) -> Category:
        if isinstance(value, str):
            return Category(ClassIndex(distinct_names(tuple(classes))).require(value, "A label"))
        try:
            index = operator.index(value)
        except TypeError as error:
            raise InputError(f"A label must be a class's name or number, not {value!r}.") from error
        if not 0 <= index < len(classes):
            raise InputError(f"A label is {index}, but the model has {len(classes)} classes.")
        return Category(index)
