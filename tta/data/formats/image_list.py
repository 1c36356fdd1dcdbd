"""Lists and spreadsheets with an image and its class in each row."""

import re
from collections.abc import Sequence
from pathlib import Path

from tta.data.formats.annotations import LabelledImage, category_samples
from tta.data.formats.base import Export, Format, Ids, in_name_order
from tta.data.formats.columns import Table, column_named, read_columns
from tta.data.formats.notes import Notes
from tta.data.formats.pairing import ImageFinder
from tta.data.formats.split_folders import split_named
from tta.data.names import ClassIndex, normalised_name
from tta.data.samples import Fault, Sample
from tta.utils.errors import InputError, some

LABEL_HEADERS = (
    *("label", "labels", "label name", "label id", "class", "classes", "class name", "classname"),
    *("class id", "category", "category name", "category id", "choice", "target"),
)
BOOKKEEPING_HEADERS = (
    *("", "index", "unnamed: 0", "id"),  # pandas
    *("annotation id", "annotator", "created at", "updated at", "lead time", "agreement"),
    *("note", "notes", "remark", "remarks", "comment", "comments"),
)
BOX_HEADERS = {"xmin", "x min", "x1", "bbox"}
FLAGS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}
NO_CLASS = "unlabeled"  # Roboflow's column for images without a label.
_ID = re.compile(r"(\d{1,18})(?:\.0+)?")  # pandas writes 1.0 in a column that has gaps.
_LIST = re.compile(r'(?:\{\s*"choices":\s*)?\[(.*)\]\}?')  # As Label Studio and pandas write one.


class ImageList(Format):
    tasks = ("classification",)
    ordered = False

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        paths = export.files_of_set("*.csv", "*.tsv", "*/_classes.csv")
        if len(paths) > 1 and not all(_is_of_split(path) for path in paths):
            raise InputError(f"There are several lists: {some(paths)}. Set {export.option} to one.")
        self.images = []
        for path in paths:
            table = read_columns(path, export.finder, export.image_column)
            self.images += _read_rows(table, export.finder, export.label_column, export.notes)
        export.count_unlisted(image.name for image in self.images)

    def classes(self) -> Ids | None:
        labels = {tag for image in self.images for tag in image.tags}
        if not labels:
            raise InputError(f"No image of {self.export.folder} has a label in its list.")
        return None if any(map(_ID.fullmatch, labels)) else in_name_order(labels)

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        images = _resolved(self.images, classes, ids, self.export.notes)
        return category_samples(images, self.export.folder, classes, self.export.notes)


def read_image_list(
    root: Path, path: Path, classes: ClassIndex, ids: Ids, domain: str
) -> list[Sample]:
    """Paths are relative to `root`. A label is one of `ids`, or a class's name."""
    finder, notes = ImageFinder(root), Notes()
    images = _read_rows(read_columns(path, finder, None), finder, None, notes)
    return category_samples(_resolved(images, classes, ids, notes), root, classes, notes, domain)


def _is_of_split(path: Path) -> bool:
    return bool(split_named(path.stem) or split_named(path.parent.name))


def _read_rows(
    table: Table, finder: ImageFinder, label_column: str | None, notes: Notes
) -> list[LabelledImage]:
    columns = _label_columns(table, label_column)
    _note_layout(table, columns, notes)
    folders = [table.path.parent.name, table.path.stem]
    labels = set(table.values(columns[0]))
    images = []
    for number, cells in table.rows:
        where = f"{table.path}, line {number},"
        name, fault = finder.find(cells[table.image_column], where, folders)
        image = LabelledImage(name, table.path, where, fault=fault)
        if len(columns) > 1:
            titles = [table.title(column) for column in columns if FLAGS[cells[column].lower()]]
            image.tags = [title for title in titles if normalised_name(title) != NO_CLASS]
        elif cells[columns[0]] or table.header:
            image.tags = _tags(cells[columns[0]], labels, where)
        else:
            image.fault = Fault(f"{where} is not an image's path and then its label.")
        images.append(image)
    return images


def _tags(cell: str, labels: set[str], where: str) -> list[str]:
    """A cell has several if it is a list, or joins labels that other rows have alone."""
    if cell.startswith("[{"):
        raise InputError(f"{where} has regions, not a class. Export JSON for dataset=label_studio.")
    if match := _LIST.fullmatch(cell):
        return [name for part in match[1].split(",") if (name := part.strip(" '\""))]
    parts = [part.strip() for part in re.split("[,;|]", cell) if part.strip()]
    return parts if len(parts) < 2 or labels.issuperset(parts) else [cell]


def _label_columns(table: Table, wanted: str | None) -> list[int]:
    """One column of labels, or a column of 0 and 1 for each class."""
    if wanted:
        return [column_named(wanted, table.header, table.width, "dataset.label_column")]
    others = [column for column in range(table.width) if column != table.image_column]
    values = {column: set(table.values(column)) for column in others}
    candidates = [column for column in others if values[column] != {""}] or others[:1]
    if table.header:
        names = {column: normalised_name(table.header[column]) for column in candidates}
        if BOX_HEADERS & set(names.values()):
            raise InputError(f"{table.path} lists boxes. Export them as COCO JSON, VOC or YOLO.")
        named = [column for column in candidates if names[column] in LABEL_HEADERS]
        unknown = [column for column in candidates if names[column] not in BOOKKEEPING_HEADERS]
        flags = [c for c in unknown if {value.lower() for value in values[c]} <= FLAGS.keys()]
        if not named and len(flags) > 1 and (flags == unknown or _are_one_hot(table, flags)):
            return flags
        candidates = named or unknown or candidates
        if len(candidates) > 1 and named and _are_equivalent(table, named):
            return [min(named, key=lambda column: any(map(_ID.fullmatch, values[column])))]
    elif len(candidates) > 1:  # A row number differs in every row, and a remark in none.
        candidates = [c for c in candidates if 1 < len(values[c]) < len(table.rows)] or candidates
    if len(candidates) != 1:
        raise InputError(
            f"The labels of {table.path} could be in the columns "
            f"{some(map(table.title, candidates), 8)}. Name one with dataset.label_column."
        )
    return candidates


def _are_one_hot(table: Table, columns: Sequence[int]) -> bool:
    return all(sum(FLAGS[cells[c].lower()] for c in columns) == 1 for _, cells in table.rows)


def _are_equivalent(table: Table, columns: Sequence[int]) -> bool:
    """As a column of ids and one of names are."""
    combinations = len(set(zip(*map(table.values, columns), strict=True)))
    return all(len(set(table.values(column))) == combinations for column in columns)


def _note_layout(table: Table, label_columns: Sequence[int], notes: Notes) -> None:
    used = {table.image_column, *label_columns}
    ignored = [c for c in range(table.width) if c not in used and any(table.values(c))]
    if ignored:
        notes.say(
            f"{table.path.name} has its images in the column {table.title(table.image_column)} and "
            f"its labels in {some(map(table.title, label_columns))}. Columns that are ignored: "
            f"{some(map(table.title, ignored), 8)}."
        )
    if table.skipped:
        notes.say(f"Titles and comments in {table.path.name}, which are skipped: {table.skipped}.")


def _resolved(
    images: Sequence[LabelledImage], classes: ClassIndex, ids: Ids, notes: Notes
) -> list[LabelledImage]:
    """With names in place of ids, and each image once."""
    first: dict[str, LabelledImage] = {}
    kept = []
    for image in images:
        try:
            image.tags = [_class_name(tag, image, classes, ids) for tag in image.tags]
        except InputError as error:
            image.fault = image.fault or Fault(str(error))
        earlier = first.setdefault(image.name, image)
        if earlier is not image and not image.fault:
            if set(map(normalised_name, earlier.tags)) == set(map(normalised_name, image.tags)):
                notes.count("Repeated rows, which count once", image.name)
                continue
            image.fault = Fault(
                f"{image.where} lists {image.name} a second time, with another label. Keep one."
            )
        kept.append(image)
    return kept


def _class_name(label: str, image: LabelledImage, classes: ClassIndex, ids: Ids) -> str:
    if not (match := _ID.fullmatch(label)):
        return label
    name = ids.get(int(match[1]))
    if name is None and label not in classes:
        raise InputError(f"{image.where} has the label {label}, but the ids are {some(ids, 12)}.")
    if name not in (None, label) and label in classes:
        raise InputError(
            f"The label {label} in {image.path} could be that class, or the id of {name}. "
            "Give dataset.classes as a map from each label to its name."
        )
    return name or label
