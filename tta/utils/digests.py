"""Keys that follow the contents of files, and are quick the second time."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tta.utils.errors import InputError
from tta.utils.files import file_digest, fingerprint, read_json, stamp, write_json
from tta.utils.progress import in_threads

# A file this young could change again within one tick of the file system's clock.
SETTLED_NANOSECONDS = 2 * 10**9
Known = dict[str, tuple[tuple[int, ...], str]]  # A folder's files: each one's stamp and digest.


def content_digests(paths: Iterable[Path], cache_dir: Path) -> list[str | None]:
    """A digest of each file, or None for a missing one. Only changed files are read again."""
    paths, now = list(paths), time.time_ns()
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        by_folder[path.parent].append(path)

    digests: dict[Path, str] = {}
    known = {folder: _read_known(_store_of(folder, cache_dir)) for folder in by_folder}
    changed: dict[Path, tuple[int, ...]] = {}
    for folder, files in by_folder.items():
        for path in files:
            current = stamp(path)
            old_stamp, digest = known[folder].get(path.name, ((), ""))
            if current == old_stamp:
                digests[path] = digest
            elif current is not None:
                changed[path] = current

    fresh = in_threads(file_digest, list(changed), "Fingerprinting files")
    for (path, current), digest in zip(changed.items(), fresh, strict=True):
        digests[path] = digest[:32]
        if now - current[-1] > SETTLED_NANOSECONDS:
            known[path.parent][path.name] = current, digests[path]
    for folder in {path.parent for path in changed}:
        with suppress(OSError):  # A run with a checkpoint needs no writable cache.
            write_json(_store_of(folder, cache_dir), known[folder], indent=None)
    return [digests.get(path) for path in paths]


def _store_of(folder: Path, cache_dir: Path) -> Path:
    return cache_dir / f"digests/{fingerprint(str(folder.absolute()))}.json"


def _read_known(path: Path) -> Known:
    try:
        return read_json(path, Known)
    except InputError:  # Missing or damaged.
        return {}
