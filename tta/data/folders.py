"""Finding a dataset's files, and saying what is missing."""

import glob
import os
from collections.abc import Callable, Container, Iterable
from functools import partial
from pathlib import Path

from tta.data.samples import Label, Sample, Size
from tta.errors import InputError, some

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}


def require_folders(folders: Iterable[Path], origin: str) -> None:
    """Name every missing folder at once. `origin` says where the data can be had."""
    missing = [folder for folder in dict.fromkeys(folders) if not folder.is_dir()]
    if missing:
        listed = "".join(f"\n  {folder.absolute()}" for folder in missing)
        raise InputError(
            f"These data folders are missing:{listed}\n{origin}\n"
            "If the data lies elsewhere, set data_root=DIR or TTA_DATA."
        )


def list_files(folder: Path, suffixes: Container[str], pattern: str = "**") -> list[str]:
    """Paths within `folder`, in order, without hidden files and what archivers leave behind."""
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (it follows links)
    wanted = (name for name in names if name[name.rfind(".") :].lower() in suffixes)
    found = (name.replace(os.sep, "/") for name in wanted if "__MACOSX" not in name)
    return sorted(found, key=lambda name: name.split("/"))


def list_images(folder: Path, pattern: str = "**") -> list[str]:
    if not (names := list_files(folder, IMAGE_SUFFIXES, pattern)):
        raise InputError(f"No image matches {folder / pattern}. Unpack the dataset there.")
    return names


def list_samples(
    folder: Path,
    pattern: str,
    label_of: Callable[[Path], Path],
    read_label: Callable[[Path, Size], Label],
) -> list[Sample]:
    """Pair the images that match a glob with their label files, in name order."""
    labels = {name: label_of(folder / name) for name in list_images(folder, pattern)}
    if missing := [path for path in labels.values() if not path.is_file()]:
        raise InputError(
            f"Label files are missing: {some(missing, 2)}. Restore them, or remove their images."
        )
    return [
        Sample(folder, name, partial(read_label, path), path, scene=path)
        for name, path in labels.items()
    ]
