"""Images in a folder for each class, perhaps below a folder for each split."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tta.data.formats.annotations import LabelledImage, category_samples, names_in
from tta.data.formats.base import Export, Format, Ids, in_name_order
from tta.data.formats.notes import Notes
from tta.data.formats.split_folders import split_named
from tta.data.names import ClassIndex, normalised_name
from tta.data.samples import Fault, Sample
from tta.data.walk import list_images
from tta.utils.errors import InputError, some

NO_CLASS = ("no label", "unlabeled")  # Where CVAT and Roboflow put images that have no label.


class ClassFolders(Format):
    tasks = ("classification",)

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        depth = _class_depth(export.folder, export.images)
        self.images = _labelled(export.folder, export.images, depth)

    def classes(self) -> Ids:
        names = names_in(self.images, self.export)
        return in_name_order(name for name in names if normalised_name(name) not in NO_CLASS)

    def samples(self, classes: ClassIndex, ids: Ids) -> list[Sample]:
        for image in self.images:
            image.tags = [
                tag for tag in image.tags if tag in classes or normalised_name(tag) not in NO_CLASS
            ]
        return category_samples(self.images, self.export.folder, classes, self.export.notes)


def read_class_folders(root: Path, part: str, classes: ClassIndex, domain: str) -> list[Sample]:
    """The images in `root/part/<class>/`, at any depth."""
    parents = Path(part).parts
    names = ["/".join([*parents, name]) for name in list_images(root / part)]
    return category_samples(_labelled(root, names, len(parents)), root, classes, Notes(), domain)


def _class_depth(root: Path, names: Sequence[str]) -> int:
    """How many folders lie above the classes: a split's, and perhaps one around all splits."""
    folders = {tuple(name.split("/")[:-1]) for name in names} - {()}
    has_wrapper = len({parts[0] for parts in folders}) == 1
    for depth in (0, 1) if has_wrapper else (0,):
        level = {parts[depth] for parts in folders if len(parts) > depth}
        splits = {p[depth] for p in folders if len(p) > depth + 1 and split_named(p[depth])}
        others = sorted(folder for folder in level if not split_named(folder))
        if splits and not others:
            return depth + 1
        if len(splits) > 1:
            raise InputError(
                f"{root} has the splits {some(sorted(splits))} beside {some(others)}, so it is "
                "unclear which folders are classes. Give one split's folder."
            )
    return 0


def _labelled(root: Path, names: Iterable[str], depth: int) -> list[LabelledImage]:
    images = []
    for name in names:
        folders = name.split("/")[:-1][: depth + 1]
        image = LabelledImage(name, None, "/".join([str(root), *folders]), folders[depth:])
        if not image.tags:
            image.fault = Fault(f"{root / name} is in no class's folder. Move it into one.")
        images.append(image)
    return images
