"""YOLO: a text file for each image, with a line for each object in fractions of the image."""

from collections.abc import Sequence
from pathlib import Path

from tta.data.formats.annotations import KEYPOINTS, Annotation, LabelledImage, to_samples
from tta.data.formats.base import Export, Format, Ids
from tta.data.formats.class_tables import dataset_yamls, find_table, nearby, read_yaml
from tta.data.formats.objects import number
from tta.data.formats.pairing import Pair, beside_images, pair_by_name
from tta.data.formats.shapes import Rectangle, Shape, polygon
from tta.data.formats.split_folders import split_named, split_of
from tta.data.names import ClassIndex
from tta.data.samples import Fault, Sample
from tta.utils.errors import InputError, some
from tta.utils.files import MAX_IMAGE_LABEL_BYTES, read_text
from tta.utils.progress import progress

# Label Studio's notes.json has the true ids, which its classes.txt may list in another order.
NAMES_FILES = ("notes.json", "classes.txt", "obj.names", "_darknet.labels", "data.yaml")
OVERHANG = 0.5  # Coordinates may stray this far out of the image; beyond it they are pixels.
Line = tuple[int, tuple[float, ...]]  # Its number in the file, and its values.


class Yolo(Format):
    tasks = ("detection", "segmentation")

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        sibling = beside_images(export.folder, "labels")
        self.labels, files = export.files_by_image(".txt", sibling, export.folder)
        self.pairs = [
            pair for pair in pair_by_name(export.finder, self.labels, files) if not _is_other(pair)
        ]
        if not any(pair.path for pair in self.pairs):
            raise export.no_labels(".txt", self.labels)
        self.yamls = dataset_yamls(self.labels, export.folder)

    def classes(self) -> Ids | None:
        usual = nearby(self.labels, self.export.folder, [*NAMES_FILES, "dataset.yaml"])
        others = nearby(self.labels, self.export.folder, ["*.names"])
        found = find_table([*usual, *self.yamls, *others], self.export)
        return found[1] if found else None

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        labelled_splits = {split_of(pair.image) for pair in self.pairs if pair.path}
        images, contents = [], []
        for pair in progress(self.pairs, "Labels", unit="file"):
            image = LabelledImage(
                pair.image, pair.path, str(pair.path), layered=False, relative=True
            )
            lines: list[Line] = []
            if not pair.path:
                image.fault = self._missing_file(pair.image, labelled_splits)
            elif pair.fault:
                image.fault = pair.fault
            else:
                with image.recording_fault():
                    lines = self._read_lines(pair.path, image.name)
            images.append(image)
            contents.append(lines)
        keypoints = self._declared_keypoints()
        if keypoints is None:
            keypoints = _evident_keypoints([values for lines in contents for _, values in lines])
        for image, lines in zip(images, contents, strict=True):
            with image.recording_fault():
                image.annotations = [self._object(line, image, ids, keypoints) for line in lines]
        return to_samples(images, self.export, classes)

    def _missing_file(self, image: str, labelled_splits: set[str | None]) -> Fault | None:
        split = split_of(image)
        if split and split not in labelled_splits:
            return Fault(
                f"The {split} split of {self.export.folder} has no label files in {self.labels}. "
                "Add them, or name the other splits in dataset.splits."
            )
        self.export.notes.count("Images without a label file, which have no objects", image)
        return None

    def _read_lines(self, path: Path, image: str) -> list[Line]:
        lines: dict[tuple[float, ...], int] = {}
        for position, text in enumerate(read_text(path, MAX_IMAGE_LABEL_BYTES).splitlines(), 1):
            where = f"{path}, line {position},"
            values = tuple([number(word, "its numbers", where) for word in text.split()])
            if values in lines:
                self.export.notes.count("Repeated lines, which count once", image)
            elif values:
                lines[values] = position
        return [(position, values) for values, position in lines.items()]

    def _declared_keypoints(self) -> int | None:
        """How many values follow each box, by `kpt_shape`."""
        path = next((path for paths in self.yamls for path in paths), None)
        if path is None or (shape := read_yaml(path).get("kpt_shape")) is None:
            return None
        self.export.tables.append(path)
        match shape:
            case [str(count), "2" | "3" as values] if count.isdecimal():
                return int(count) * int(values)
        raise InputError(f"{path} has the kpt_shape {shape}. Write it as [17, 3].")

    def _object(self, line: Line, image: LabelledImage, ids: Ids, keypoints: int) -> Annotation:
        """A class, and then a box about its centre or the corners of a polygon or oriented box."""
        position, (label, *values) = line
        where, count = f"{image.where}, line {position},", self.export.notes.count
        if keypoints and len(values) > 4:
            if len(values) - 4 - keypoints not in (0, 1):
                raise InputError(
                    f"{where} has {len(values) + 1} numbers, but kpt_shape gives {5 + keypoints}."
                )
            count(KEYPOINTS, image.name)
            del values[4 : 4 + keypoints]
        if len(values) > 4 and len(values) % 2:
            if not values[-1].is_integer():
                raise InputError(
                    f"{where} has {len(line[1])} numbers. If the last is a confidence, these are "
                    "predictions, not labels. Write: class x y width height."
                )
            count("Track ids, which are ignored", image.name)
            del values[-1]
        if len(values) < 4:
            raise InputError(f"{where} has {len(line[1])} numbers. Write: class x y width height.")
        if not label.is_integer() or int(label) not in ids:
            raise InputError(f"{where} has the class {label:g}, but the ids are {some(ids, 12)}.")
        if max(values) > 1 + OVERHANG:
            raise InputError(f"{where} seems to be in pixels. Divide by the image's size.")
        shape: Shape
        if len(values) == 4:
            x, y, width, height = values
            shape = Rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        else:
            shape = polygon(values)
        return Annotation(ids[int(label)], shape)


def _is_other(pair: Pair) -> bool:
    """Whether it is a text file that labels nothing: names, a README, a split's list of paths."""
    if not (pair.is_orphan and pair.path):
        return False
    if pair.path.name in NAMES_FILES or split_named(pair.path.stem):
        return True
    try:
        words = read_text(pair.path, MAX_IMAGE_LABEL_BYTES).split(maxsplit=1)
    except InputError:
        return True
    return bool(words) and not words[0].replace(".", "").isdecimal()


def _evident_keypoints(lines: Sequence[tuple[float, ...]]) -> int:
    """How many values follow each box, if all lines end in as many triples of x, y and visibility.

    Label Studio writes keypoints without a `kpt_shape`.
    """
    lengths = {len(values) - 5 for values in lines}
    if len(lengths) != 1 or (length := lengths.pop()) <= 0 or length % 3:
        return 0
    return length if all(set(values[7::3]) <= {0, 1, 2} for values in lines) else 0
