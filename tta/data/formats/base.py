"""What every format's reader is given, and what it offers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from tta.data.formats.notes import Notes
from tta.data.formats.pairing import ImageFinder
from tta.data.names import ClassIndex, distinct
from tta.data.samples import Sample, TaskName
from tta.data.walk import IMAGE_SUFFIXES, list_files, no_images, passed_over, suffix_of, walk
from tta.utils.errors import InputError

Ids = Mapping[Any, str]  # Class names by the ids, or the colours, that labels use for them.


@dataclass
class Export:
    """A folder of images, and the options that say how to read their labels."""

    folder: Path
    labels: Path | None
    option: str  # What messages call `labels`.
    task: TaskName
    image_column: str | None = None
    label_column: str | None = None
    annotator: str | None = None
    notes: Notes = field(default_factory=Notes)
    tables: list[Path] = field(default_factory=list)  # Files of names or colours that were read.

    @cached_property
    def files(self) -> list[str]:
        return sorted(walk(self.folder), key=lambda name: name.split("/"))

    @cached_property
    def images(self) -> list[str]:
        """A Pascal VOC tree keeps masks and previews beside its photographs."""
        files = [name for name in self.files if name.startswith("JPEGImages/")] or self.files
        if not (images := [name for name in files if suffix_of(name) in IMAGE_SUFFIXES]):
            raise no_images(self.folder, files)
        for note in passed_over(files):
            self.notes.say(note)
        return images

    @cached_property
    def finder(self) -> ImageFinder:
        return ImageFinder(self.folder, self.images)

    def files_by_image(self, suffix: str, *defaults: Path) -> tuple[Path, list[str]]:
        """The first folder that holds label files, for formats with a file for each image."""
        folders = [self.labels] if self.labels else defaults
        for folder in folders:
            files = self.files if folder == self.folder else list_files(folder, [suffix])
            if files := [name for name in files if suffix_of(name) == suffix]:
                return folder, files
        raise self.no_labels(suffix, folders[0])

    def files_of_set(self, *patterns: str) -> list[Path]:
        """The files of the first pattern that has any, for formats with many images in a file."""
        if self.labels and not self.labels.is_dir():
            return [self.labels]
        folder = self.labels or self.folder
        for pattern in patterns:
            if names := list_files(folder, [Path(pattern).suffix], pattern):
                return [folder / name for name in names]
        raise self.no_labels(Path(patterns[0]).suffix, folder)

    def no_labels(self, suffix: str, folder: Path) -> InputError:
        return InputError(
            f"There is no {suffix} label file in {folder.absolute()}. Set {self.option}."
        )

    def count_unlisted(self, listed: Iterable[str]) -> None:
        known = set(listed)
        for name in self.images:
            if name not in known:
                self.notes.count("Images that the labels do not list, and are left out", name)


class Format:
    tasks: ClassVar[tuple[TaskName, ...]]  # The first is the usual one.
    ordered: ClassVar[bool] = True  # Whether `classes()` has the order that training code uses.
    has_background: ClassVar[bool] = False  # Whether its segmentation labels name every pixel.

    def __init__(self, export: Export) -> None:
        self.export = export

    def classes(self) -> Ids | None:
        """The classes by id, if the files say what they are."""
        return None

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        raise NotImplementedError

    def category_ids(self, ids: Ids) -> Ids:
        """The ids under which predictions are written, given those of the classes."""
        return ids


def in_name_order(names: Iterable[str]) -> Ids:
    return dict(enumerate(distinct(sorted(set(names)))))
