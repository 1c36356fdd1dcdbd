"""BDD100K (Yu et al., 2020), with the 2018 labels or those of det_20."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tta.data.benchmarks.box_index import BoxIndex
from tta.data.benchmarks.cityscapes import OBJECTS
from tta.data.formats.objects import Object
from tta.data.images import check_frame
from tta.data.samples import Boxes, Fault, Sample, Size
from tta.data.walk import list_files, list_images
from tta.utils.errors import InputError
from tta.utils.files import read_json
from tta.utils.progress import progress

Time = Literal["daytime", "night", "dawn/dusk", "all"]
CLASSES = tuple(name for name in OBJECTS if name != "train")
SIZE = (1280, 720)
RENAMED = {"pedestrian": "person", "motor": "motorcycle", "bike": "bicycle"}
IGNORE_REGIONS = {"other person": "person", "other vehicle": "car", "trailer": "truck"}
DROPPED = {"train", "traffic light", "traffic sign", "lane", "drivable area"}
ORIGIN = "Unpack the 100K images and the detection labels of https://bdd-data.berkeley.edu/."

_INDEX = {name: index for index, name in enumerate(CLASSES)}
_INDEX |= {name: _INDEX[own] for name, own in (RENAMED | IGNORE_REGIONS).items()}

log = logging.getLogger(__name__)


class _Box(Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Attributes(Struct, gc=False):
    timeofday: str = "undefined"
    crowd: bool = False
    ignored: bool = False


class _Label(Struct, gc=False):
    category: str
    box2d: _Box | None = None
    attributes: _Attributes | None = None


class _Frame(Struct, gc=False):
    name: str
    attributes: _Attributes | None = None
    labels: list[_Label] | None = None


class _Moment(Struct, gc=False):
    objects: list[_Label] | None = None


class _Clip(Struct, gc=False):
    """The file of one image. Its name has no suffix."""

    name: str
    frames: Annotated[list[_Moment], Meta(min_length=1, max_length=1)]
    attributes: _Attributes | None = None


def image_folder(root: Path) -> Path:
    """The first that has images. An archive of labels unpacks to `100k` too."""
    folders = [root / name for name in ("images/100k", "100k", "bdd100k_images_100k/100k")]
    return next((folder for folder in folders if any(folder.glob("val/*.jpg"))), folders[0])


def labels_of(root: Path, part: str, release: str | None) -> Path:
    """One file, or else a folder with one for each image. Their place varies between downloads."""
    names = {"2018": f"bdd100k_labels_images_{part}.json", "det_20": f"det_{part}.json"}
    found = {
        key: root / folder / name
        for key, name in names.items()
        for folder in ("labels/det_20", "labels", "")
        if release in (None, key) and (root / folder / name).is_file()
    }
    for folder in ("labels/100k", "100k", "bdd100k_labels/100k"):
        if release != "det_20" and any((root / folder / part).glob("*.json")):
            found.setdefault("2018", root / folder / part)
    if len(found) > 1:
        raise InputError(f"{root} has two label sets. Add dataset.release=2018 or det_20.")
    if not found:
        wanted = names[release] if release else " or ".join(names.values())
        apart = "" if release == "det_20" else f", and no 100k/{part}/*.json in {root}"
        raise InputError(f"There is no {wanted} in {root / 'labels'}{apart}. {ORIGIN}")
    return next(iter(found.values()))


def _objects(frame: _Frame, path: Path) -> list[Object]:
    objects: list[Object] = []
    for label in frame.labels or ():
        if (box := label.box2d) is None or label.category in DROPPED:
            continue
        if label.category not in _INDEX:
            raise InputError(f"{path} has the unknown class {label.category!r} in {frame.name}.")
        marked = label.attributes is not None and (
            label.attributes.crowd or label.attributes.ignored
        )
        crowd = marked or label.category in IGNORE_REGIONS
        # Both corners are inclusive.
        objects.append(((box.x1, box.y1, box.x2 + 1, box.y2 + 1), _INDEX[label.category], crowd))
    return objects


def _frames(path: Path, files: Sequence[Path]) -> Iterator[_Frame]:
    if path.is_file():
        yield from read_json(path, list[_Frame])
        return
    for file in progress(files, "Labels", unit="file"):
        clip = read_json(file, _Clip)
        yield _Frame(f"{clip.name}.jpg", clip.attributes, clip.frames[0].objects)


def _index(path: Path, files: Sequence[Path], time: Time) -> BoxIndex:
    log.info("Indexing %s, once.", path)
    frames = [
        frame
        for frame in _frames(path, files)
        if time == "all" or (frame.attributes and frame.attributes.timeofday == time)
    ]
    frames.sort(key=lambda frame: frame.name)
    return BoxIndex.of([frame.name for frame in frames], [_objects(f, path) for f in frames])


def _boxes(index: BoxIndex, position: int, path: Path, size: Size) -> Boxes:
    check_frame(f"{path}, frame {index.names[position]},", SIZE, size)
    return Boxes.labelled(index.objects(position), size)


def frames(folder: Path, part: str, path: Path, time: Time, cache_dir: Path) -> list[Sample]:
    """The frames that the labels at `path` list for a time of day."""
    is_one_file = path.is_file()
    files = [path] if is_one_file else [path / name for name in list_files(path, {".json"}, "*")]
    index = BoxIndex.cached(cache_dir, files, time, partial(_index, path, files, time))
    if not len(index.names):
        raise InputError(f"{path} lists no frame with dataset.time={time}.")
    present = set(list_images(folder / part, "*"))
    log.info(
        "BDD100K %s: %d of %d images are labelled %s.", part, len(index.names), len(present), time
    )
    return [
        Sample(
            folder,
            f"{part}/{name}",
            partial(_boxes, index, position, path)
            if name in present
            else Fault(f"{path} lists {name}, which is not in {folder / part}."),
            path if is_one_file else path / f"{name.removesuffix('.jpg')}.json",
        )
        for position, name in enumerate(index.names.tolist())
    ]
