"""Photographs of some of ImageNet's classes, such as Imagenette, for ImageNet's classifiers."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tta.data.formats.pairing import require_folders
from tta.data.names import ClassIndex
from tta.data.samples import Benchmark, Category, Sample
from tta.data.splits import fixed_split
from tta.data.walk import list_images
from tta.utils.errors import InputError
from tta.utils.options import Folder, PoolSize

ORIGIN = "The images lie in folders named by WordNet id. docs/suite.md says where to get each set."


def imagenet_classes(
    root: Folder,
    with_source: bool,
    prefix: str,
    imbalance: Annotated[float, Field(ge=1)],
    pool_size: PoolSize,
) -> Benchmark:
    """Only files whose names start with `prefix` count.

    The first class keeps all its images, and the last one in `imbalance`.
    """
    if with_source:
        raise InputError(
            "This dataset has no source images to train on. Give an ImageNet classifier, such as "
            "checkpoint=timm/resnet18.tv_in1k."
        )
    require_folders([root], ORIGIN)
    files = defaultdict(list)
    for name in list_images(root):
        if Path(name).name.startswith(prefix):
            files[(root / name).parent.name].append(name)
    if not files:
        raise InputError(f"No image's name in {root} starts with {prefix}. {ORIGIN}")
    classes = ClassIndex(sorted(files))
    samples: list[Sample] = []
    for index, name in enumerate(classes.names):
        share = imbalance ** (-index / max(1, len(classes.names) - 1))
        samples += [Sample(root, file, Category(index)) for file in _first(files[name], share)]
    pool, scored = fixed_split(samples, pool_size)
    return Benchmark("classification", classes.names, [], pool, scored, ordered=False)


def _first(names: Sequence[str], share: float) -> Sequence[str]:
    return names[: max(1, round(share * len(names)))]
