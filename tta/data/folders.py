"""Finding a dataset's files, and saying what is missing."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tta.data.samples import Label, Sample, Size
from tta.errors import InputError, some

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png"}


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
    folder: Path,
    pattern: str,
    label_of: Callable[[Path], Path],
    read_label: Callable[[Path, Size], Label],
) -> list[Sample]:
    """Pair the images that match a glob with their label files, in name order."""
    samples = [
        Sample(folder, path.relative_to(folder).as_posix(), label_of(path), read_label)
        for path in sorted(folder.glob(pattern))
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    if not samples:
        raise InputError(f"No image matches {folder / pattern}. Unpack the dataset there.")
    missing = [sample.label_path for sample in samples if not sample.label_path.is_file()]
    if missing:
        raise InputError(
            f"Label files are missing: {some(missing, 2)}. Restore them, or remove their images."
        )
    return samples
