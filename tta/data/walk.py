"""Listing the files in a folder, each once."""

import glob
import os
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path

from tta.utils.errors import InputError, some

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".dib", ".gif"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".jp2", ".j2k"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
)
# What labelling tools and operating systems keep beside images.
SIDECAR_SUFFIXES = (
    *(".txt", ".xml", ".json", ".csv", ".tsv", ".yaml", ".yml", ".names", ".labels", ".data"),
    *(".cache", ".log", ".md", ".db", ".ini", ".xmp", ".aae"),
)
# Thumbnails, snapshots and deleted files, as archivers, file systems and a NAS leave them.
SYSTEM_FOLDERS = {
    *("__macosx", "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
    *("$recycle.bin", "system volume information", "lost+found"),
}


def suffix_of(name: str) -> str:
    """In lower case. `Path.suffix` is too slow for a large folder."""
    _, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return dot and f".{suffix.lower()}"


def walk(root: Path) -> list[str]:
    """Every visible file's path within `root`.

    Links are followed, but what can be reached without one is listed only there.
    """
    if not root.is_dir():
        return []
    real_root = Path(os.path.realpath(root))
    visited = {str(folder) for folder in real_root.parents}  # A link upwards leaves the set.
    files: dict[str, str] = {}  # Names by real path.
    linked_files: list[tuple[str, str]] = []
    tops = [("", str(real_root))]
    for top in tops:  # It grows by each link to a folder.
        for name, entry in _entries(*top, visited):
            if not entry.is_symlink():
                files[entry.path] = name
            elif entry.is_dir():
                tops.append((f"{name}/", os.path.realpath(entry)))
            elif entry.is_file() or suffix_of(name):  # A dead link is reported when it is read.
                linked_files.append((os.path.realpath(entry), name))
            else:
                raise InputError(
                    f"{root / name} links to {Path(entry).readlink()}, which is missing. "
                    "Mount that folder, or remove the link."
                )
    return [*files.values(), *(name for target, name in linked_files if target not in files)]


def _entries(prefix: str, folder: str, visited: set[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The files and links below a real path, without following the links."""
    if folder in visited:
        return
    visited.add(folder)
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Check its permissions."
        ) from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in SYSTEM_FOLDERS:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(f"{prefix}{entry.name}/", entry.path, visited)
        elif entry.is_symlink() or entry.is_file():
            yield prefix + entry.name, entry


def list_files(folder: Path, suffixes: Container[str], pattern: str = "**") -> list[str]:
    """Paths within `folder`, in order. A `pattern` is a glob for a layout that is known."""
    if pattern == "**":
        names = walk(folder)
    else:
        matches = glob.glob(pattern, root_dir=folder)  # noqa: PTH207 (it skips hidden files)
        names = [name.replace(os.sep, "/") for name in matches]
    wanted = (name for name in names if suffix_of(name) in suffixes)
    return sorted(wanted, key=lambda name: name.split("/"))


def list_images(folder: Path, pattern: str = "**") -> list[str]:
    if names := list_files(folder, IMAGE_SUFFIXES, pattern):
        return names
    raise no_images(folder, walk(folder)) if pattern == "**" else no_images(folder / pattern, [])


def no_images(folder: Path, files: list[str]) -> InputError:
    (remedy,) = passed_over(files) or ["Check the path."]
    return InputError(f"There is no image in {folder.absolute()}. {remedy}")


def passed_over(names: list[str]) -> list[str]:
    """A note on the files that are neither images that can be read nor labels, if there are any."""
    known = {*IMAGE_SUFFIXES, *SIDECAR_SUFFIXES}
    others = [name for name in names if suffix_of(name) not in known]
    if not others:
        return []
    counts = Counter(suffix_of(name) or "without a suffix" for name in others)
    kinds = some((f"{count:,} {suffix}" for suffix, count in counts.most_common()), 6)
    return [
        f"Left out files that are not named as images that can be read ({kinds}), such as "
        f"{others[0]}. Convert raw camera files, DICOM and video to PNG or TIFF."
    ]
