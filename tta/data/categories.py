"""Classification labels, from folder names or from lists of paths."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tta.data.folders import ImageFinder
from tta.data.names import ClassIndex
from tta.data.samples import Category, Fault, Sample
from tta.data.walk import IMAGE_SUFFIXES, list_images
from tta.errors import InputError, some
from tta.files import read_text

# A path may hold spaces and commas, so it is the suffix that ends it.
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_LABEL = r'"([^"]*)"|([^",;\t]*)'
_LINE = re.compile(rf'"?(.+(?:{_SUFFIX}))"?(?:[\s,;]+(?:{_LABEL}))?[\s,;]*', re.IGNORECASE)
NOT_A_PAIR = "is not an image's path and then its label, with nothing else."


def _category(name: str, classes: ClassIndex, where: Path | str) -> Category | Fault | None:
    """None for a class that is dropped."""
    try:
        index = classes.require(name, where)
    except InputError as error:
        return Fault(str(error))
    return Category(index) if index >= 0 else None


def read_class_folders(root: Path, part: str, classes: ClassIndex, domain: str) -> list[Sample]:
    """The images in `root/part/<class>/`, at any depth."""
    samples, labels = [], {}
    for name in list_images(root / part):
        folder, inside, _ = name.partition("/")
        if folder not in labels:
            loose = Fault(f"{root / part / name} is in no class's folder. Move it into one.")
            labels[folder] = _category(folder, classes, root / part / folder) if inside else loose
        if label := labels[folder]:
            samples.append(Sample(root, f"{part}/{name}".lstrip("/"), label, domain=domain))
    return samples


def list_entries(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each line's place, image and label. The label is empty if the line cannot be read.

    A first line with no image in it is a header.
    """
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    filled = [(number, line) for number, line in lines if line.strip(",;")]
    entries = filled if filled and _LINE.fullmatch(filled[0][1]) else filled[1:]
    if not entries or (entries is not filled and re.search(_SUFFIX, filled[0][1], re.IGNORECASE)):
        raise InputError(f"The first line of {path} {NOT_A_PAIR}")
    for number, line in entries:
        match = _LINE.fullmatch(line)
        image, label = (match[1], (match[2] or match[3] or "").strip()) if match else (line, "")
        yield f"{path}, line {number},", image, label


def read_image_list(
    root: Path, path: Path, classes: ClassIndex, ids: Mapping[int, str], domain: str
) -> list[Sample]:
    """Paths are relative to `root`. A label is one of `ids`, or a class's name."""
    finder, samples, seen = ImageFinder(root), [], set()
    for where, image, text in list_entries(path):
        name, fault = finder.find(image, where)
        label: Category | Fault | None
        if not text:
            label = Fault(f"{where} {NOT_A_PAIR}")
        elif fault or name in seen:
            label = fault or Fault(f"{where} lists {name} a second time.")
        elif text.isdecimal() and int(text) not in ids and text not in classes:
            label = Fault(f"{where} has the label {text}, but the ids are {some(ids, 12)}.")
        elif text.isdecimal() and text in classes and ids.get(int(text), text) != text:
            label = Fault(
                f"The label {text} in {path} could be that class, or the id of {ids[int(text)]}. "
                "Give dataset.classes as a map from each label to its name."
            )
        else:
            label = _category(
                ids.get(int(text), text) if text.isdecimal() else text, classes, where
            )
        seen.add(name)
        if label:
            samples.append(Sample(root, name, label, path, domain))
    return samples
