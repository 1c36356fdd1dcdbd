"""MFNet's thermal street frames (Ha et al., 2017), for detectors trained on COCO."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tta.data.benchmarks.regions import mask_boxes
from tta.data.formats.id_masks import read_mask
from tta.data.formats.pairing import list_samples, require_folders
from tta.data.pixels.decoding import opened
from tta.data.pixels.raster import Raster
from tta.data.samples import Benchmark, Boxes, Size
from tta.utils.errors import InputError
from tta.utils.options import Folder

MASK_VALUES = {"car": [1], "person": [2]}
POOL_FRAMES = 40  # By day, and as many by night.
ORIGIN = (
    "Unpack ir_seg_dataset from https://www.mi.t.u-tokyo.ac.jp/static/projects/mil_multispectral/ "
    "as mfnet/."
)


def read_boxes(path: Path, size: Size) -> Boxes:
    return mask_boxes(read_mask(path, size), MASK_VALUES.values(), size)


def read_thermal(path: Path) -> Raster:
    with opened(path) as image:
        if image.mode != "RGBA":
            raise InputError(f"{path} has no fourth channel, which is the thermal image. {ORIGIN}")
        return Raster.of(np.asarray(image.getchannel("A")))


def mfnet(root: Folder, with_source: bool) -> Benchmark:
    """The pool is the start of each drive, because neighbouring frames are nearly equal."""
    if with_source:
        raise InputError(
            "dataset=mfnet has no source images to train on. Give a COCO detector, "
            "such as checkpoint=facebook/detr-resnet-50 architecture=detr."
        )
    require_folders([root / "images", root / "labels"], ORIGIN)
    listed = list_samples(root, "images/*", lambda image: root / "labels" / image.name, read_boxes)
    pool, scored = [], []
    for time in "DN":  # The mirrored copies end in _flip.
        frames = [
            replace(sample, pixels=partial(read_thermal, sample.path))
            for sample in listed
            if sample.path.stem.endswith(time)
        ]
        count = min(POOL_FRAMES, len(frames) // 2)
        pool += frames[:count]
        scored += frames[count:]
    return Benchmark("detection", tuple(MASK_VALUES), [], pool, scored)
