"""Cityscapes (Cordts et al., 2016) and Foggy Cityscapes (Sakaridis et al., 2018), as unpacked."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scipy import ndimage

from tta.data.benchmarks.box_index import BoxIndex
from tta.data.benchmarks.regions import box_of, region_boxes
from tta.data.formats.id_masks import IdTable, read_mask
from tta.data.formats.objects import Object
from tta.data.formats.pairing import list_samples
from tta.data.images import check_frame
from tta.data.names import ClassIndex
from tta.data.pixels.decoding import read_size
from tta.data.samples import Boxes, DenseTaskName, Fault, Sample, Size
from tta.utils.errors import InputError
from tta.utils.progress import in_threads

# In train-id order. The last eight have instances.
LABEL_IDS = {
    **{"road": 7, "sidewalk": 8, "building": 11, "wall": 12, "fence": 13, "pole": 17},
    **{"traffic light": 19, "traffic sign": 20, "vegetation": 21, "terrain": 22, "sky": 23},
    **{"person": 24, "rider": 25, "car": 26, "truck": 27, "bus": 28, "train": 31},
    **{"motorcycle": 32, "bicycle": 33},
}
CLASSES = tuple(LABEL_IDS)
OBJECTS = CLASSES[-8:]
TRAIN_IDS = {label_id: index for index, label_id in enumerate(LABEL_IDS.values())}
TABLE = IdTable(TRAIN_IDS, range(34), "It is no Cityscapes label id: use the files as downloaded.")
FOG_LEVELS = (0.005, 0.01, 0.02)
GENERATED_MARKER = "GENERATED.json"
ORIGIN = (
    "Register at https://www.cityscapes-dataset.com/downloads/ and unpack "
    "leftImg8bit_trainvaltest.zip, gtFine_trainvaltest.zip and, for fog, "
    "leftImg8bit_trainvaltest_foggy.zip into cityscapes/."
)

_OBJECT_INDEX = {LABEL_IDS[name]: index for index, name in enumerate(OBJECTS)}


def read_objects(path: Path) -> list[Object]:
    """Boxes around instances: 26001 is one car, and a bare 26 is a crowd of them."""
    ids, objects = read_mask(path, None), list[Object]()
    for value, extent in enumerate(ndimage.find_objects(ids), start=1):
        crowd = value < 1000
        if extent and (label := _OBJECT_INDEX.get(value if crowd else value // 1000)) is not None:
            # All crowds of a class share one value, and one box would cover the gaps between them.
            boxes = region_boxes(ids == value) if crowd else [box_of(extent)]
            objects += [(box, label, crowd) for box in boxes]
    return objects


class _InstanceBoxes:
    """The boxes of a set of instance masks, derived when the first is asked for, and cached."""

    def __init__(self, paths: Sequence[Path], classes: Sequence[str], cache_dir: Path) -> None:
        self.paths, self.cache_dir = paths, cache_dir
        self.labels = list(map(ClassIndex(classes).get, OBJECTS))
        self.lock = threading.Lock()
        self.index: BoxIndex | None = None

    def read(self, position: int, size: Size) -> Boxes:
        path = self.paths[position]
        check_frame(path, read_size(path), size)
        with self.lock:
            self.index = self.index or BoxIndex.cached(self.cache_dir, self.paths, 0, self._build)
        objects = self.index.objects(position) if self.index.names[position] else read_objects(path)
        renamed = [(box, self.labels[label], crowd) for box, label, crowd in objects]
        return Boxes.labelled([item for item in renamed if item[1] >= 0], size)

    def _build(self) -> BoxIndex:
        """A broken file gets no name, and so raises its error when it is asked for."""

        def entry(path: Path) -> tuple[str, list[Object]]:
            with suppress(InputError):
                return path.name, read_objects(path)
            return "", []

        return BoxIndex.of(*zip(*in_threads(entry, self.paths, "Deriving boxes"), strict=True))


@dataclass(frozen=True)
class Cityscapes:
    """The archives lie in `data_root/cityscapes`, or in `data_root` itself."""

    data_root: Path
    cache_dir: Path
    task: DenseTaskName
    objects: Sequence[str] = OBJECTS

    @property
    def root(self) -> Path:
        return (
            self.data_root
            if (self.data_root / "gtFine").is_dir()
            else self.data_root / "cityscapes"
        )

    @property
    def classes(self) -> Sequence[str]:
        return self.objects if self.task == "detection" else CLASSES

    def folders(self, part: str, fog: float = 0) -> list[Path]:
        images = "leftImg8bit_foggy" if fog else "leftImg8bit"
        return [self.root / images / part, self.root / "gtFine" / part]

    def frames(self, part: str, fog: float = 0) -> list[Sample]:
        images, labels = self.folders(part, fog)
        kind = "instanceIds" if self.task == "detection" else "labelIds"

        def label_of(image: Path) -> Path:
            stem = image.name.partition("_leftImg8bit")[0]
            return labels / image.parent.name / f"{stem}_gtFine_{kind}.png"

        pattern = f"{part}/*/*_leftImg8bit{f'_foggy_beta_{fog}' if fog else ''}.*"
        samples = list_samples(images.parent, pattern, label_of, TABLE.read)
        if self.task == "segmentation":
            return samples
        boxes = _InstanceBoxes([label_of(s.path) for s in samples], self.objects, self.cache_dir)
        return [
            s if isinstance(s.label, Fault) else replace(s, label=partial(boxes.read, position))
            for position, s in enumerate(samples)
        ]
