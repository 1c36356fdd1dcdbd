"""DAWN's road photographs in fog (Kenk and Hassaballah, 2020), for detectors trained on COCO."""

import logging
from functools import partial

from tta.data.formats.pairing import list_samples, require_folders
from tta.data.formats.voc import read_voc
from tta.data.names import ClassIndex
from tta.data.samples import Benchmark
from tta.utils.errors import InputError
from tta.utils.files import file_digest
from tta.utils.options import Folder

COCO_IDS = {"person": 1, "bicycle": 2, "car": 3, "motorcycle": 4, "bus": 6, "truck": 8}
POOL_SIZE = 128
ORIGIN = "Unpack Fog.zip from https://data.mendeley.com/datasets/766ygrbt8y into dawn/."

log = logging.getLogger(__name__)


def coco2dawn(root: Folder, with_source: bool) -> Benchmark:
    """DAWN has no split, so images are ordered by their bytes' hash and the first are the pool."""
    if with_source:
        raise InputError(
            "dataset=coco2dawn has no source images to train on. Give a COCO detector, "
            "such as checkpoint=facebook/detr-resnet-50 architecture=detr."
        )
    folder, labels = root / "Fog", root / "Fog/Fog_PASCAL_VOC"
    require_folders([folder, labels], ORIGIN)
    read = partial(read_voc, classes=ClassIndex(COCO_IDS))
    samples = list_samples(folder, "*", lambda image: labels / f"{image.stem}.xml", read)
    unique = {file_digest(sample.path): sample for sample in reversed(samples)}
    if copies := len(samples) - len(unique):
        log.info("%d of DAWN's images are exact copies of others; each is used once.", copies)
    if len(unique) <= POOL_SIZE:
        raise InputError(f"{folder} holds only {len(unique)} of DAWN's images. {ORIGIN}")
    ordered = [unique[digest] for digest in sorted(unique)]
    pool, scored = ordered[:POOL_SIZE], ordered[POOL_SIZE:]
    return Benchmark("detection", tuple(COCO_IDS), [], pool, scored, tuple(COCO_IDS.values()))
