"""Cityscapes (Cordts et al., 2016) and Foggy Cityscapes (Sakaridis et al., 2018), as unpacked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from tta.data.folders import list_samples, require_folders
from tta.data.images import read_mask
from tta.data.regions import box_of, region_boxes
from tta.data.samples import IGNORE, Benchmark, Boxes, DenseTask, Sample, Size
from tta.errors import InputError
from tta.options import Folder

# In train-id order. The last eight have instances.
LABEL_IDS = {
    **{"road": 7, "sidewalk": 8, "building": 11, "wall": 12, "fence": 13, "pole": 17},
    **{"traffic light": 19, "traffic sign": 20, "vegetation": 21, "terrain": 22, "sky": 23},
    **{"person": 24, "rider": 25, "car": 26, "truck": 27, "bus": 28, "train": 31},
    **{"motorcycle": 32, "bicycle": 33},
}
CLASSES = tuple(LABEL_IDS)
OBJECTS = CLASSES[-8:]
FOG_LEVELS = (0.005, 0.01, 0.02)
GENERATED_MARKER = "GENERATED.json"
ORIGIN = (
    "Register at https://www.cityscapes-dataset.com/downloads/ and unpack "
    "leftImg8bit_trainvaltest.zip, gtFine_trainvaltest.zip and "
    "leftImg8bit_trainvaltest_foggy.zip into one folder."
)

_OBJECT_INDEX = {LABEL_IDS[name]: index for index, name in enumerate(OBJECTS)}
_TRAIN_IDS = np.full(max(LABEL_IDS.values()) + 1, IGNORE, np.uint8)
_TRAIN_IDS[list(LABEL_IDS.values())] = range(len(CLASSES))


def read_classes(path: Path, size: Size) -> Tensor:
    ids = read_mask(path, size)
    if ids.max() >= len(_TRAIN_IDS):
        raise InputError(
            f"{path} holds the value {ids.max()}, which is no Cityscapes label id. "
            "Use the labelIds files as they were downloaded."
        )
    return torch.from_numpy(_TRAIN_IDS[ids])


def read_boxes(path: Path, size: Size) -> Boxes:
    """Boxes around instances: 26001 is one car, and a bare 26 is a crowd of them."""
    ids, objects = read_mask(path, size), []
    for value, extent in enumerate(ndimage.find_objects(ids), start=1):
        crowd = value < 1000
        if extent and (label := _OBJECT_INDEX.get(value if crowd else value // 1000)) is not None:
            # All crowds of a class share one value, and one box would cover the gaps between them.
            boxes = region_boxes(ids == value) if crowd else [box_of(extent)]
            objects += [(box, label, crowd) for box in boxes]
    return Boxes.labelled(objects, size)


def city2foggy(root: Folder, with_source: bool, task: DenseTask, fog: float) -> Benchmark:
    """Clear train to foggy train, scored on foggy val. `fog=0` keeps the target clear.

    The three archives lie in `root/cityscapes`, or in `root` itself.
    """
    if fog not in (0, *FOG_LEVELS):
        raise InputError(
            f"dataset.fog={fog} is not on offer. Use 0.005, 0.01, 0.02, or 0 for none."
        )
    if not (root / "gtFine").is_dir():
        root = root / "cityscapes"
    clear, foggy = root / "leftImg8bit", root / "leftImg8bit_foggy"
    needed = [(foggy if fog else clear) / "train", (foggy if fog else clear) / "val"]
    needed += [clear / "train"] if with_source else []
    require_folders([*needed, root / "gtFine/train", root / "gtFine/val"], ORIGIN)
    kind, read = ("instanceIds", read_boxes) if task == "detection" else ("labelIds", read_classes)

    def frames(part: str, beta: float) -> Sequence[Sample]:
        def label_of(image: Path) -> Path:
            stem = image.name.partition("_leftImg8bit")[0]
            return root / "gtFine" / part / image.parent.name / f"{stem}_gtFine_{kind}.png"

        folder, ending = (foggy, f"_foggy_beta_{beta}") if beta else (clear, "")
        return list_samples(folder, f"{part}/*/*_leftImg8bit{ending}.*", label_of, read)

    classes = OBJECTS if task == "detection" else CLASSES
    return Benchmark(
        task,
        classes,
        source=frames("train", 0) if with_source else [],
        pool=frames("train", fog),
        scored=frames("val", fog),
        category_ids=[LABEL_IDS[name] for name in classes],
        generated=(root / GENERATED_MARKER).is_file(),
    )
