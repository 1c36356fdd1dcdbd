"""Classification labels, from folder names or from lists of paths."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from tta.data.folders import list_images
from tta.data.names import ClassIndex
from tta.data.samples import Category, Sample
from tta.errors import InputError, some
from tta.files import read_text


def read_class_folders(root: Path, part: str, classes: ClassIndex, domain: str) -> list[Sample]:
    """The images in `root/part/<class>/`, at any depth."""
    samples, labels = [], {}
    for name in list_images(root / part):
        folder, inside, _ = name.partition("/")
        if not inside:
            raise InputError(f"{root / part / name} is in no class's folder. Move it into one.")
        if folder not in labels:
            labels[folder] = Category(classes.require(folder, root / part / folder))
        samples.append(Sample(root, f"{part}/{name}".lstrip("/"), labels[folder], domain=domain))
    return samples


def list_entries(path: Path) -> dict[str, tuple[str, int]]:
    """The label and line number of each image in a file of `path label` lines."""
    entries: dict[str, tuple[str, int]] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        *name, label = line.strip().rsplit("\t" if "\t" in line.strip() else None, 1)
        if not name:
            raise InputError(f"{path}, line {number}, is not an image's path and then its label.")
        image = PurePosixPath(name[0].strip().strip('"').replace("\\", "/")).as_posix()
        if entries.setdefault(image, (label.strip(), number))[1] != number:
            raise InputError(f"{path} lists {image} twice: lines {entries[image][1]} and {number}.")
    if not entries:
        raise InputError(f"{path} lists no image. Write one `path label` on each line.")
    return entries


def read_image_list(
    root: Path, path: Path, classes: ClassIndex, ids: Mapping[int, str], domain: str
) -> list[Sample]:
    """Paths are relative to `root`. A label is one of `ids`, or a class's name."""
    samples = []
    for name, (label, number) in list_entries(path).items():
        where = f"{path}, line {number},"
        if label.isdecimal() and int(label) not in ids and label not in classes:
            raise InputError(f"{where} has the label {label}; the classes are {some(ids)}.")
        label = ids.get(int(label), label) if label.isdecimal() else label
        if (root / name).is_relative_to(root):
            name = (root / name).relative_to(root).as_posix()
        if name.startswith("/") or ".." in name.split("/"):
            raise InputError(f"{where} leads out of {root}. Use paths within that folder.")
        samples.append(Sample(root, name, Category(classes.require(label, where)), path, domain))
    if missing := [sample.name for sample in samples if not sample.path.is_file()]:
        raise InputError(f"{path} lists images that are not in {root}: {some(missing, 3)}.")
    return samples
