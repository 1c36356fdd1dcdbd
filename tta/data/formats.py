"""The label formats that users bring, behind one interface."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import yaml

from tta.data.categories import NOT_A_PAIR, list_entries, read_class_folders, read_image_list
from tta.data.coco import CocoFile
from tta.data.folders import pair_by_name
from tta.data.masks import IdTable
from tta.data.names import ClassIndex, distinct
from tta.data.samples import IGNORE, Boxes, Sample, Task
from tta.data.voc import read_voc, voc_names
from tta.data.walk import list_files, list_images
from tta.data.yolo import NAMES_FILES, find_names_file, read_yolo
from tta.errors import InputError
from tta.files import MAX_IMAGE_LABEL_BYTES, read_text
from tta.progress import progress

Ids = Mapping[Any, str]


def read_names(path: Path) -> dict[int, str]:
    """A name on each line, or the `names` of a YOLO dataset's YAML file."""
    text = read_text(path, MAX_IMAGE_LABEL_BYTES)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))
    try:
        names = yaml.load(text, yaml.BaseLoader)["names"]  # It builds only text, lists and maps.
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if not isinstance(names, str) and all(isinstance(name, str) for _, name in pairs):
            return {int(key): name for key, name in pairs}
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path} has no readable list or map of `names`. Set dataset.classes.")


class Format:
    """A folder of images and their labels. `option` names the labels in messages."""

    task: ClassVar[Task]
    ordered: ClassVar[bool] = True  # Whether `classes()` has the order that training code uses.

    def __init__(self, images: Path, labels: Path | None, option: str) -> None:
        self.images, self.given, self.option = images, labels, option

    def classes(self) -> Ids | None:
        """The classes by id, if the files say what they are."""
        return None

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        raise NotImplementedError

    def own_ids(self, ids: Ids) -> Ids:
        """The ids under which predictions are written, given those of the classes."""
        return ids

    def _file(self) -> Path:
        if self.given is None:
            raise InputError(f"Set {self.option} to the label file for {self.images}.")
        return self.given

    def _label_files(self, suffixes: list[str], *defaults: Path) -> tuple[Path, list[str]]:
        folders = [self.given] if self.given else defaults
        for folder in folders:
            files = list_files(folder, suffixes)
            if files := [file for file in files if file.rpartition("/")[2] not in NAMES_FILES]:
                return folder, files
        where = f" in {folders[0].absolute()}" if folders else ""
        raise InputError(f"There is no {suffixes[0]} label file{where}. Set {self.option}.")


def _in_name_order(names: Iterable[str]) -> Ids:
    return dict(enumerate(distinct(sorted(names))))


class ClassFolders(Format):
    task = "classification"

    def classes(self) -> Ids:
        return _in_name_order(n.partition("/")[0] for n in list_images(self.images) if "/" in n)

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return read_class_folders(self.images, "", classes, "target")


class ImageList(Format):
    task = "classification"
    ordered = False

    def classes(self) -> Ids | None:
        labels = {label for _, _, label in list_entries(self._file()) if label}
        if not labels:
            raise InputError(f"{next(list_entries(self._file()))[0]} {NOT_A_PAIR}")
        return None if any(map(str.isdecimal, labels)) else _in_name_order(labels)

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return read_image_list(self.images, self._file(), classes, ids, "target")


class CocoJson(Format):
    task = "detection"

    def __init__(self, images: Path, labels: Path | None, option: str) -> None:
        super().__init__(images, labels, option)
        beside = sorted(images.glob("*.json"))
        self.file = CocoFile(beside[0] if labels is None and len(beside) == 1 else self._file())

    def classes(self) -> Ids:
        return self.file.categories()

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return self.file.samples(self.images, classes)

    def own_ids(self, ids: Ids) -> Ids:
        return self.classes()


class Voc(Format):
    task = "detection"
    ordered = False

    def __init__(self, images: Path, labels: Path | None, option: str) -> None:
        super().__init__(images, labels, option)
        sibling = images.absolute().parent / "Annotations"
        self.labels, self.files = self._label_files([".xml"], images, sibling)

    def classes(self) -> Ids:
        files = progress(self.files, "Finding classes", unit="file")
        names, errors = set(), []
        for file in files:
            try:
                names.update(voc_names(self.labels / file))
            except InputError as error:  # It comes up again, with all others, when labels are read.
                errors.append(error)
        if errors and not names:
            raise errors[0]
        return _in_name_order(names)

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        return pair_by_name(
            self.images, self.labels, self.files, partial(read_voc, classes=classes)
        )

    def own_ids(self, ids: Ids) -> Ids:
        return {key + 1: name for key, name in ids.items()} if 0 in ids else ids


class Yolo(Format):
    task = "detection"

    def __init__(self, images: Path, labels: Path | None, option: str) -> None:
        super().__init__(images, labels, option)
        sibling = Path("/labels/".join(f"{images.absolute().as_posix()}/".rsplit("/images/", 1)))
        self.labels, self.files = self._label_files([".txt"], sibling, images)

    def classes(self) -> Ids | None:
        return read_names(path) if (path := find_names_file(self.labels)) else None

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        read = partial(read_yolo, classes=classes, ids=ids)
        return pair_by_name(self.images, self.labels, self.files, read, partial(Boxes.labelled, []))


class Masks(Format):
    task = "segmentation"

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        if len(classes.names) > IGNORE or not all(0 <= key < 2**16 for key in ids):
            raise InputError(f"Masks can have {IGNORE} classes, with ids from 0 to 65535.")
        indices = {key: classes.get(name) for key, name in ids.items()}
        table = IdTable(indices, [IGNORE], "Add that id to dataset.classes.")
        labels, files = self._label_files([".png", ".tif", ".tiff", ".bmp"])
        if labels == self.images:
            raise InputError("Masks look like images, so they need a folder of their own.")
        return pair_by_name(self.images, labels, files, table.read)


FORMATS: dict[str, type[Format]] = {
    "class_folders": ClassFolders,
    "image_list": ImageList,
    "coco_json": CocoJson,
    "voc": Voc,
    "yolo": Yolo,
    "masks": Masks,
}
