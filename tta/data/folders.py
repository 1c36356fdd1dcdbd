"""Finding a dataset's files, and pairing images with their labels."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path

from tta.data.samples import Fault, Label, Sample, Size
from tta.data.walk import list_images
from tta.errors import InputError, some

LabelReader = Callable[[Path, Size], Label]


def require_folders(folders: Iterable[Path], origin: str) -> None:
    """Name every missing folder at once. `origin` says where the data can be had."""
    missing = [folder for folder in dict.fromkeys(folders) if not folder.is_dir()]
    if missing:
        listed = "".join(f"\n  {folder.absolute()}" for folder in missing)
        raise InputError(
            f"These data folders are missing:{listed}\n{origin}\n"
            "If the data lies elsewhere, set data_root=DIR or TTA_DATA."
        )


def list_samples(
    folder: Path, pattern: str, label_of: Callable[[Path], Path], read_label: LabelReader
) -> list[Sample]:
    """The images that match a glob, in a layout that fixes where each one's label file is."""
    samples = []
    for name in list_images(folder, pattern):
        path = label_of(folder / name)
        label = partial(read_label, path) if path.is_file() else Fault(f"{path} is missing.")
        samples.append(Sample(folder, name, label, path, scene=path))
    return samples


def _spelling(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _folder_of(name: str) -> str:
    return _spelling(name).rpartition("/")[0].rpartition("/")[2]


class ImageFinder:
    """Finds the image that a label refers to, however much of its path the label gives."""

    def __init__(self, folder: Path, names: Sequence[str] | None = None) -> None:
        self.folder, self._names = folder, names

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self._names or list_images(self.folder):
            file = _spelling(name.rpartition("/")[2])
            found[file].append(name)
            found[file.rpartition(".")[0]].append(name)
        return found

    @cached_property
    def _folders(self) -> set[str]:
        return {_folder_of(name) for names in self._by_file_name.values() for name in names} - {""}

    def matches(self, reference: str) -> list[str]:
        """The images with this file name or stem whose folders agree with it furthest."""
        *folders, file = _spelling(reference.replace("\\", "/")).split("/")
        candidates = self._by_file_name.get(file, [])
        if folders and folders[-1] in self._folders:  # Then an image elsewhere is another image.
            candidates = [name for name in candidates if _folder_of(name) == folders[-1]]
        if len(candidates) < 2:
            return candidates

        def agreement(name: str) -> tuple[int, bool, bool]:
            own = _spelling(name).split("/")[:-1]
            shared = len(os.path.commonprefix([own[::-1], folders[::-1]]))  # noqa: RUF071
            return shared, own == folders, reference in (name, name.rpartition(".")[0])

        best = max(map(agreement, candidates))
        return [name for name in candidates if agreement(name) == best]

    def find(self, reference: str, where: Path | str) -> tuple[str, Fault | None]:
        """The image's name within the folder, or else the reference and what is wrong with it."""
        if (
            ".." not in reference
            and reference[:1] not in "./"
            and (self.folder / reference).is_file()
        ):
            return reference, None
        matches = self.matches(reference)
        if len(matches) == 1:
            return matches[0], None
        cause = f"could be {some(matches)}" if matches else f"is not in {self.folder}"
        return reference, Fault(f"{where} is for the image {reference}, which {cause}.")


def pair_by_name(
    images: Path,
    labels: Path,
    files: Sequence[str],
    read_label: LabelReader,
    unlabelled: Callable[[Size], Label] | None = None,
) -> list[Sample]:
    """Pair images with label `files` that are named by their stems or their whole file names.

    `unlabelled` gives the label of an image that has no file, where the format allows that.
    """
    names = list_images(images)
    if labels != images and labels.is_relative_to(images):
        names = [name for name in names if not (images / name).is_relative_to(labels)]
    finder, samples = ImageFinder(images, names), []
    claims: dict[str, list[Path]] = {name: [] for name in names}
    for file in files:
        matches = finder.matches(file.rpartition(".")[0])
        if len(matches) == 1:
            claims[matches[0]].append(labels / file)
        else:
            cause = f"could be for {some(matches)}" if matches else f"has no image in {images}"
            samples.append(Sample(labels, file, Fault(f"{labels / file} {cause}.")))
    for name, paths in claims.items():
        label: Callable[[Size], Label]
        if len(paths) == 1:
            label = partial(read_label, paths[0])
        elif paths:
            label = Fault(f"{images / name} has several label files: {some(paths)}.")
        else:
            label = unlabelled or Fault(f"{images / name} has no label file in {labels}.")
        samples.append(Sample(images, name, label, paths[0] if paths else None))
    return samples
