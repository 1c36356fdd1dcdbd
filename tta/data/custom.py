"""A benchmark made of the user's own labelled images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tta.data.formats.base import Export, Format, Ids
from tta.data.formats.class_folders import ClassFolders
from tta.data.formats.class_tables import read_table
from tta.data.formats.coco import CocoJson
from tta.data.formats.cvat import CvatXml
from tta.data.formats.image_list import ImageList
from tta.data.formats.label_studio import LabelStudio
from tta.data.formats.labelme import LabelMe
from tta.data.formats.masks import Masks
from tta.data.formats.notes import Notes
from tta.data.formats.split_folders import choose_target, pool_key, split_of
from tta.data.formats.voc import Voc
from tta.data.formats.yolo import Yolo
from tta.data.names import ClassIndex, distinct, is_background, normalised_name
from tta.data.samples import IGNORE, Benchmark, TaskName
from tta.data.splits import fixed_split
from tta.utils.errors import InputError, some
from tta.utils.files import file_digest
from tta.utils.options import Folder, Name, PoolSize, Several

Classes = Sequence[Name] | dict[int, Name] | Folder
FORMATS: dict[str, type[Format]] = {
    "class_folders": ClassFolders,
    "image_list": ImageList,
    "coco_json": CocoJson,
    "voc": Voc,
    "yolo": Yolo,
    "masks": Masks,
    "labelme": LabelMe,
    "cvat_xml": CvatXml,
    "label_studio": LabelStudio,
}


def custom_data(
    with_source: bool,
    format: str,
    images: Folder | None,
    labels: Folder | None,
    classes: Classes | None,
    drop: Several[Name] | None,
    source_images: Folder | None,
    source_labels: Folder | None,
    pool_size: PoolSize,
    task: TaskName | None = None,
    splits: Several[Name] | None = None,
    image_column: Name | None = None,
    label_column: Name | None = None,
    annotator: Name | None = None,
) -> Benchmark:
    """Without `classes`, they are those that the source's and the target's files name."""
    kind = FORMATS[format]
    task = task or kind.tasks[0]
    if task not in kind.tasks:
        raise InputError(f"dataset={format} has labels for {' and '.join(kind.tasks)} only.")
    folder = _folder(images, "dataset.images", "")
    export = Export(folder, labels, "dataset.labels", task, image_column, label_column, annotator)
    parts = [kind(export)]
    is_one_export = _same(source_images, images) and _same(source_labels, labels)
    if with_source:
        remedy = ", or give checkpoint= so that nothing needs training"
        folder = _folder(source_images, "dataset.source_images", remedy)
        option = "dataset.source_labels"
        other = replace(export, folder=folder, labels=source_labels, option=option, notes=Notes())
        parts.append(kind(other))

    ids = [_ids(part, classes) for part in parts]
    index = _class_index(ids, drop or (), bool(classes), parts[0])
    target, *others = (part.samples(index, own) for part, own in zip(parts, ids, strict=True))
    source = others[0] if others else []
    left_out = choose_target(target, splits, is_one_export, export.notes)
    target = [sample for sample in target if split_of(sample.name) not in left_out]
    if not target:
        raise InputError(f"No image in {export.folder} has a label for {task}.")
    if is_one_export and "train" in left_out:
        source = [sample for sample in source if split_of(sample.name) == "train"]
    pool, scored = fixed_split(target, pool_size, pool_key(target, export.notes))

    notes = export.notes.lines(lambda name: split_of(name) not in left_out)
    if with_source:
        splits_trained_on = {split_of(sample.name) for sample in source}
        lines = parts[1].export.notes.lines(lambda name: split_of(name) in splits_trained_on)
        notes += [f"Source: {line}" for line in lines]
    return Benchmark(
        task,
        index.names,
        source,
        pool,
        scored,
        category_ids=_category_ids(index, parts[0].category_ids(ids[0])),
        ordered=bool(classes) or (kind.ordered and not _draws_shapes(parts[0])),
        facts={"class_tables": sorted(map(file_digest, set(export.tables)))},
        notes=notes,
    )


def _folder(path: Path | None, option: str, remedy: str) -> Path:
    if path is None:
        raise InputError(f"Set {option} to a folder of images{remedy}.")
    if not path.is_dir():
        raise InputError(f"{option}={path.absolute()} is not a folder.")
    return path


def _same(first: Path | None, second: Path | None) -> bool:
    return (first and first.resolve()) == (second and second.resolve())


def _draws_shapes(part: Format) -> bool:
    """Then what no shape covers is a class too, and training code puts it first or last."""
    return part.export.task == "segmentation" and not part.has_background


def _ids(part: Format, given: Classes | None) -> Ids:
    if isinstance(given, Path):
        part.export.tables.append(given)
        if not (table := read_table(given)):
            raise InputError(f"dataset.classes={given} names no classes.")
        return table
    if given:
        return given if isinstance(given, dict) else dict(enumerate(given))
    if not (found := part.classes()):
        raise InputError(
            f"The labels of {part.export.folder} do not name any classes for {part.export.task}. "
            "Set dataset.classes to a list such as [car,bus], a map such as '{1:car,3:bus}', or a "
            "file with a name on each line."
        )
    return found


def _class_index(
    ids: Sequence[Ids], drop: Sequence[str], given: bool, target: Format
) -> ClassIndex:
    named = distinct(name for mapping in reversed(ids) for name in mapping.values())
    if "" in named:
        raise InputError("One of the classes has an empty name. Name them with dataset.classes.")
    if _draws_shapes(target) and not any(map(is_background, named)):
        named.insert(0, "background")
    dropped = ClassIndex(drop)
    if not given and (unknown := [name for name in drop if name not in ClassIndex(named)]):
        raise InputError(
            f"dataset.drop names {some(unknown)}, but the classes are {some(named, 12)}."
        )
    index = ClassIndex([name for name in named if name not in dropped], drop)
    if not index.names:
        raise InputError("dataset.drop leaves no class.")
    if target.export.task == "segmentation" and len(index.names) > IGNORE:
        raise InputError(f"Masks can have {IGNORE} classes, and these have {len(index.names)}.")
    return index


def _category_ids(index: ClassIndex, ids: Ids) -> list[int | str]:
    """The target's own ids. A class that it lacks gets its name instead."""
    own = {normalised_name(name): key for key, name in reversed(list(ids.items()))}
    return [own.get(normalised_name(name), name) for name in index.names]
