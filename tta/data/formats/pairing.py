"""Finding a dataset's files, and pairing images with their labels."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from tta.data.samples import Fault, Label, Sample, Size
from tta.data.walk import IMAGE_SUFFIXES, list_images
from tta.utils.errors import InputError, some

LabelReader = Callable[[Path, Size], Label]
IMAGE_FOLDERS = ("images", "JPEGImages")
LABEL_FOLDERS = ("labels", "masks", "annotations", "Annotations", "SegmentationClass")
MASK_SUFFIX = re.compile(r"[_.-](?:mask|label|seg|segmentation|gt|L)$", re.IGNORECASE)
_UPLOAD = re.compile(r"upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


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


def beside_images(folder: Path, name: str) -> Path:
    """Ultralytics' rule: the path with `name` in place of its last `images`."""
    return Path(f"/{name}/".join(f"{folder.absolute().as_posix()}/".rsplit("/images/", 1)))


def _other_spellings(reference: str) -> Iterator[str]:
    """What a URL's file is called on disk. Label Studio also renames the files that it is sent."""
    if "?d=" in reference:
        yield unquote(reference.partition("?d=")[2])
    path = unquote(reference.partition("?")[0])
    if path != reference:
        yield path
    if match := _UPLOAD.search(path):
        yield match[1]
        yield match[1].replace("_", " ")


class ImageFinder:
    """Finds the image that a label refers to, however much of its path the label gives."""

    def __init__(self, folder: Path, names: Sequence[str] | None = None) -> None:
        self.folder, self._names = folder, names
        self._endings: dict[str, dict[str, list[str]]] = {}

    @cached_property
    def names(self) -> Sequence[str]:
        return list_images(self.folder) if self._names is None else self._names

    @cached_property
    def known(self) -> set[str]:
        return set(self.names)

    @cached_property
    def folders(self) -> set[str]:
        return {_spelling(folder) for folder in {name.rpartition("/")[0] for name in self.names}}

    @cached_property
    def _innermost_folders(self) -> set[str]:
        return {folder.rpartition("/")[2] for folder in self.folders} - {""}

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.names:
            file = _spelling(name.rpartition("/")[2])
            found[file].append(name)
            found[file.rpartition(".")[0]].append(name)
        return found

    def _by_ending(self, file: str) -> dict[str, list[str]]:
        """The images with this file name or stem, by every ending of their folders.

        A whole path has a slash in front.
        """
        if file not in self._endings:
            endings = self._endings[file] = defaultdict(list)
            for name in self._by_file_name[file]:
                folders = _spelling(name).split("/")[:-1]
                endings["/" + "/".join(folders)].append(name)
                for start in range(len(folders)):
                    endings["/".join(folders[start:])].append(name)
        return self._endings[file]

    def matches(self, reference: str) -> list[str]:
        """The images with this file name or stem whose folders agree with it furthest."""
        *folders, file = _spelling(reference.replace("\\", "/")).split("/")
        if file not in self._by_file_name:
            return []
        folders = [folder for folder in folders if folder not in ("", ".")]
        candidates, whole = self._by_file_name[file], "/".join(folders)
        if len(candidates) == 1 and _spelling(candidates[0].rpartition("/")[0]) == whole:
            return candidates
        endings = self._by_ending(file)
        found = endings.get(f"/{whole}", [])
        if not found and not (folders and whole in self.folders):
            tails = ("/".join(folders[start:]) for start in range(len(folders)))
            found = next((endings[tail] for tail in tails if tail in endings), [])
            # If its folder is one of ours, an image elsewhere is another image.
            if not found and not (folders and folders[-1] in self._innermost_folders):
                found = candidates
        if len(found) > 1:
            return [name for name in found if reference in (name, name.rpartition(".")[0])] or found
        return found

    def find(
        self, reference: str, where: Path | str, folders: Iterable[str] = ()
    ) -> tuple[str, Fault | None]:
        """The image's name within the folder, or else the reference and what is wrong with it.

        The reference may be relative to one of `folders`.
        """
        if self._names is None and self._is_file(reference):  # That spares a walk.
            return reference, None
        for name in (reference, *(f"{folder}/{reference}" for folder in folders)):
            if name in self.known:
                return name, None
        if self._is_file(reference):
            return reference, None
        spellings = chain([reference], _other_spellings(reference))
        matches = next(filter(None, map(self.matches, spellings)), [])
        if len(matches) == 1:
            return matches[0], None
        cause = f"could be {some(matches)}" if matches else f"is not in {self.folder}"
        return reference, Fault(f"{where} is for the image {reference}, which {cause}.")

    def _is_file(self, reference: str) -> bool:
        if ".." in reference or reference[:1] in "./":
            return False
        return os.path.isfile(f"{self.folder}/{reference}")  # noqa: PTH113 (no error if too long)


@dataclass(frozen=True, slots=True)
class Pair:
    """An image and its label file. If either is missing, `fault` says so."""

    image: str  # For an orphan, the label file's name.
    path: Path | None
    fault: Fault | None = None
    is_orphan: bool = False


def _as_image_folder(folder: str, finder: ImageFinder) -> str:
    """`train/images` for `train/labels`, and so on, if there is such a folder."""
    parts = folder.split("/")
    for position, part in enumerate(parts):
        for twin in IMAGE_FOLDERS if part in LABEL_FOLDERS else [part.removesuffix("annot")]:
            candidate = "/".join([*parts[:position], twin, *parts[position + 1 :]])
            if twin != part and _spelling(candidate) in finder.folders:
                return candidate
    return folder


def pair_by_name(finder: ImageFinder, labels: Path, files: Sequence[str]) -> list[Pair]:
    """Pair images with label `files` that are named by their stems or their whole file names."""
    images = finder.folder
    if labels != images and labels.is_relative_to(images):
        inside = f"{labels.relative_to(images).as_posix()}/"
        finder = ImageFinder(images, [name for name in finder.names if not name.startswith(inside)])
    image_folder = cache(partial(_as_image_folder, finder=finder))
    pairs = []
    claims: dict[str, list[Path]] = {name: [] for name in finder.names}
    for file in files:
        folder, _, stem = file.rpartition(".")[0].rpartition("/")
        reference = f"{image_folder(folder)}/{stem}".lstrip("/")
        matches = finder.matches(reference)
        if not matches and file.lower().endswith(IMAGE_SUFFIXES):
            matches = finder.matches(MASK_SUFFIX.sub("", reference))
        if len(matches) == 1:
            claims[matches[0]].append(labels / file)
        else:
            cause = f"could be for {some(matches)}" if matches else f"has no image in {images}"
            pairs.append(Pair(file, labels / file, Fault(f"{labels / file} {cause}."), not matches))
    for name, paths in claims.items():
        fault = None
        if len(paths) > 1:
            fault = Fault(f"{images / name} has several label files: {some(paths)}.")
        elif not paths:
            fault = Fault(f"{images / name} has no label file in {labels}.")
        pairs.append(Pair(name, paths[0] if paths else None, fault))
    return pairs
