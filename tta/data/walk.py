"""Listing the files in a folder."""

import glob
import os
from collections.abc import Container
from pathlib import Path

from tta.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".gif", ".jfif", ".jp2", ".jxl", ".pgm", ".ppm"),
)


def list_files(folder: Path, suffixes: Container[str], pattern: str = "**") -> list[str]:
    """Paths within `folder`, in order, without hidden files and what archivers leave behind."""
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (it follows links)
    wanted = (name for name in names if name[name.rfind(".") :].lower() in suffixes)
    found = (name.replace(os.sep, "/") for name in wanted if "__MACOSX" not in name)
    return sorted(found, key=lambda name: name.split("/"))


def list_images(folder: Path, pattern: str = "**") -> list[str]:
    if not (names := list_files(folder, IMAGE_SUFFIXES, pattern)):
        where = folder if pattern == "**" else folder / pattern
        raise InputError(f"There is no image in {where.absolute()}. Check the path.")
    return names
