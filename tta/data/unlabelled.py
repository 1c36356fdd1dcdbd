"""A folder of images without labels."""

from contextlib import suppress
from pathlib import Path

from tta.data.pixels.decoding import count_pages
from tta.data.samples import Benchmark, Label, Sample, Size, TaskName
from tta.data.walk import IMAGE_SUFFIXES, no_images, passed_over, suffix_of, walk
from tta.utils.errors import InputError
from tta.utils.options import Count, Folder, Name, Several
from tta.utils.progress import progress
from tta.utils.run_files import RUN_FILES


def no_label(size: Size) -> Label:
    raise InputError("dataset=folder has no labels, and this method or protocol.order needs them.")


def unlabelled_samples(folder: Path, option: str) -> tuple[list[Sample], list[str]]:
    """All images at any depth, and a note on any other files. Earlier runs' files are neither."""
    if not folder.is_dir():
        raise InputError(f"{option}={folder.absolute()} is not a folder.")
    files = _without_runs(sorted(walk(folder), key=lambda name: name.split("/")))
    names = [name for name in files if suffix_of(name) in IMAGE_SUFFIXES]
    if not names:
        raise no_images(folder, files)
    samples = []
    for name in progress(names, "Listing", unit="file"):
        samples += _pages(folder, name)
    return samples, passed_over(files)


def _without_runs(files: list[str]) -> list[str]:
    present = set(files)
    folders = [name.removesuffix("split.json") for name in files if name.endswith("split.json")]
    runs = [folder for folder in folders if f"{folder}result.json" in present]
    outputs = tuple(f"{run}{name}/" for run in runs for name in (*RUN_FILES, "wandb"))
    return [name for name in files if not f"{name}/".startswith(outputs)]


def _pages(folder: Path, name: str) -> list[Sample]:
    count = 1
    if suffix_of(name) in (".tif", ".tiff"):
        with suppress(InputError):  # A broken file is skipped, and named, when it is read.
            count = count_pages(folder / name)
    if count == 1:
        return [Sample(folder, name, no_label)]
    return [Sample(folder, f"{name}#{page}", no_label, page=page) for page in range(1, count + 1)]


def folder(
    with_source: bool,
    task: TaskName,
    images: Folder | None,
    predict: Count | None,
    classes: Several[Name] | None = None,
) -> Benchmark:
    """Every image may be adapted on, and the first `predict` get predictions.

    `classes` are those of the model's that occur, if not all do.
    """
    if images is None:
        raise InputError("Set dataset.images to a folder of images.")
    if with_source:
        raise InputError(
            "dataset=folder has no source images. Give checkpoint=, and a method that needs none."
        )
    samples, notes = unlabelled_samples(images, "dataset.images")
    return Benchmark(
        task,
        tuple(classes or ()),
        [],
        samples,
        samples[:predict],
        ordered=False,
        labelled=False,
        notes=notes,
    )
