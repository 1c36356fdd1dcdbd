"""CIFAR-10-C, CIFAR-100-C and ImageNet-C (Hendrycks and Dietterich, 2019), as unpacked."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from tta.data.corruptions import Condition
from tta.data.formats.class_folders import read_class_folders
from tta.data.formats.pairing import require_folders
from tta.data.names import ClassIndex
from tta.data.pixels.raster import Raster
from tta.data.samples import Benchmark, Category, Sample
from tta.data.splits import fixed_split, name_key
from tta.utils.errors import InputError
from tta.utils.options import Folder, PoolSize
from tta.utils.safe_pickle import read_pickle

CIFAR_10 = "airplane automobile bird cat deer dog frog horse ship truck"
CIFAR_100 = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
    butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch
    crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo
    keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain
    mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain
    plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
    skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone
    television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
# The clean training set's folder, its files, and the key of their labels.
CIFAR_SOURCES = {
    10: ("cifar-10-batches-py", [f"data_batch_{number}" for number in range(1, 6)], "labels"),
    100: ("cifar-100-python", ["train"], "fine_labels"),
}
SEVERITIES = 5


def _array(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {error}. Unpack the archive again.") from error


def _row(images: np.ndarray, row: int) -> Raster:
    return Raster(images[row])


def _samples(
    path: Path, images: np.ndarray, labels: Sequence[int], first: int, count: int, domain: str
) -> list[Sample]:
    """A sample's name ends in its image's number, which is the same in every corruption."""
    categories = [Category(label) for label in range(max(labels) + 1)]
    return [
        Sample(
            path.parent,
            f"{path.name}/{first}/{number:05d}",
            categories[labels[first + number]],
            path,
            domain,
            pixels=partial(_row, images, first + number),
        )
        for number in range(count)
    ]


def _cifar_source(root: Path, classes: int) -> list[Sample]:
    folder, files, key = CIFAR_SOURCES[classes]
    site = "https://www.cs.toronto.edu/~kriz/cifar.html"
    require_folders(
        [root / folder], f"Unpack the python version from {site}, or give a checkpoint."
    )
    samples = []
    for path in (root / folder / name for name in files):
        batch = read_pickle(path, by_torch=False)
        images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        samples += _samples(path, images, batch[key], 0, len(images), "source")
    return samples


def cifar_c(
    root: Folder,
    with_source: bool,
    conditions: Sequence[Condition],
    classes: Literal[10, 100],
    pool_size: PoolSize,
) -> Benchmark:
    """Each file holds the test set five times, once for each severity."""
    folder, record = root / f"CIFAR-{classes}-C", {10: 2535967, 100: 3555552}[classes]
    require_folders([folder], f"Unpack {folder.name}.tar from https://zenodo.org/records/{record}.")
    labels, samples = _array(folder / "labels.npy").tolist(), []
    if not labels or len(labels) % SEVERITIES or not 0 <= min(labels) <= max(labels) < classes:
        raise InputError(f"{folder / 'labels.npy'} is not {folder.name}'s. Unpack it again.")
    count = len(labels) // SEVERITIES
    for condition in conditions:
        images = _array(path := folder / f"{condition.corruption}.npy")
        if images.shape != (len(labels), 32, 32, 3) or images.dtype != np.uint8:
            raise InputError(
                f"{path} holds {images.dtype} {images.shape}, not {len(labels)} uint8 images of "
                "32x32x3. Unpack the archive again."
            )
        first = (condition.severity - 1) * count
        samples += _samples(path, images, labels, first, count, condition.name)
    source = _cifar_source(root, classes) if with_source else []
    names = (CIFAR_10 if classes == 10 else CIFAR_100).split()
    return Benchmark("classification", names, source, *fixed_split(samples, pool_size, name_key))


def imagenet_c(
    root: Folder, with_source: bool, conditions: Sequence[Condition], pool_size: PoolSize
) -> Benchmark:
    from timm.data import ImageNetInfo  # timm is slow to import.

    folder, classes = root / "ImageNet-C", ClassIndex(ImageNetInfo().label_names())
    parts = {c.name: f"{c.corruption}/{c.severity}" for c in conditions}
    origin = "Unpack the archives of https://zenodo.org/records/2235448 into ImageNet-C/."
    require_folders([folder / part for part in parts.values()], origin)
    samples = [s for k, part in parts.items() for s in read_class_folders(folder, part, classes, k)]
    source = []
    if with_source:
        require_folders([root / "imagenet/train"], "This run needs ImageNet's training images.")
        source = read_class_folders(root / "imagenet", "train", classes, "source")
    pool, scored = fixed_split(samples, pool_size, name_key)
    return Benchmark("classification", classes.names, source, pool, scored, cropped=True)
