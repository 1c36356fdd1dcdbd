"""A folder of images without labels."""

from pathlib import Path

from tta.data.samples import Benchmark, Label, Sample, Size, Task
from tta.data.walk import list_images
from tta.errors import InputError
from tta.options import Count, Folder

RUN_PICTURES = ("before_after.png", "predictions")


def _no_label(size: Size) -> Label:
    raise InputError("dataset=folder has no labels, and this method or protocol.order needs them.")


def unlabelled_images(folder: Path, option: str) -> list[str]:
    """All images at any depth, apart from what earlier runs have drawn there."""
    if not folder.is_dir():
        raise InputError(f"{option}={folder.absolute()} is not a folder.")
    names = list_images(folder)
    splits = [name.partition(picture) for name in names for picture in RUN_PICTURES]
    starts = {before + found for before, found, _ in splits if found}
    own = tuple(s for s in starts if (folder / s).with_name("result.json").exists())
    if not (names := [name for name in names if not name.startswith(own)]):
        raise InputError(f"There is no image in {folder.absolute()}. Check the path.")
    return names


def folder(
    with_source: bool, task: Task, images: Folder | None, predict: Count | None
) -> Benchmark:
    """Every image may be adapted on, and the first `predict` get predictions."""
    if images is None:
        raise InputError("Set dataset.images to a folder of images.")
    if with_source:
        raise InputError(
            "dataset=folder has no source images. Give checkpoint=, and a method that needs none."
        )
    names = unlabelled_images(images, "dataset.images")
    samples = [Sample(images, name, _no_label) for name in names]
    return Benchmark(task, (), [], samples, samples[:predict], ordered=False, labelled=False)
