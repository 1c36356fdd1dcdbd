"""The benchmarks between driving datasets. Each lies in `root` under its usual folder name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from tta.data.benchmarks import bdd, cityscapes, synthetic
from tta.data.benchmarks.cityscapes import FOG_LEVELS, GENERATED_MARKER, LABEL_IDS, Cityscapes
from tta.data.benchmarks.kitti import read_kitti
from tta.data.formats.pairing import LabelReader, list_samples, require_folders
from tta.data.formats.voc import read_voc
from tta.data.names import ClassIndex
from tta.data.samples import Benchmark, DenseTaskName, Sample
from tta.data.splits import fixed_split
from tta.utils.errors import InputError
from tta.utils.options import Folder, PoolSize, Several

Weather = Literal["fog", "night", "rain", "snow"]
KITTI = "Unpack the 2D object images and labels of https://www.cvlibs.net/datasets/kitti/."
SIM10K = "Unpack repro_10k_images.tgz and repro_10k_annotations.tgz of Driving in the Matrix."
GTA5 = "Unpack the archives of https://download.visinf.tu-darmstadt.de/data/from_games/."
SYNTHIA = "Unpack SYNTHIA-RAND-CITYSCAPES from https://synthia-dataset.net/downloads/."
ACDC = "Unpack rgb_anon_trainvaltest.zip and gt_trainval.zip of https://acdc.vision.ee.ethz.ch/."


def _city_source(city: Cityscapes, with_source: bool) -> list[Sample]:
    if not with_source:
        return []
    require_folders(city.folders("train"), cityscapes.ORIGIN)
    return city.frames("train")


def _to_city(city: Cityscapes, source: Sequence[Sample], fog: float = 0, **more: Any) -> Benchmark:
    require_folders(city.folders("train", fog) + city.folders("val", fog), cityscapes.ORIGIN)
    return Benchmark(
        city.task,
        city.classes,
        source,
        pool=city.frames("train", fog),
        scored=city.frames("val", fog),
        category_ids=[LABEL_IDS[name] for name in city.classes],
        generated=(city.root / GENERATED_MARKER).is_file(),
        **more,
    )


def _by_stem(
    images: Path, labels: Path, suffix: str, read: LabelReader, origin: str
) -> list[Sample]:
    require_folders([images, labels], origin)
    return list_samples(images, "*", lambda image: labels / f"{image.stem}{suffix}", read)


def city2foggy(
    root: Folder, with_source: bool, cache_dir: Path, task: DenseTaskName, fog: float
) -> Benchmark:
    """Clear train to foggy train, scored on foggy val. `fog=0` keeps the target clear."""
    if fog not in (0, *FOG_LEVELS):
        raise InputError(
            f"dataset.fog={fog} is not on offer. Use 0.005, 0.01, 0.02, or 0 for none."
        )
    city = Cityscapes(root, cache_dir, task)
    needed = city.folders("train") * with_source + city.folders("train", fog)
    require_folders(needed + city.folders("val", fog), cityscapes.ORIGIN)
    return _to_city(city, _city_source(city, with_source), fog, facts={"fog": fog})


def city2bdd(
    root: Folder,
    with_source: bool,
    cache_dir: Path,
    release: Literal[2018, "det_20"] | None,
    time: bdd.Time,
) -> Benchmark:
    """The model has Cityscapes' eight classes. Trains are too rare in BDD100K to be scored."""
    folder, city = root / "bdd100k", Cityscapes(root, cache_dir, "detection")
    images = bdd.image_folder(folder)
    require_folders([images / part for part in ("train", "val")], bdd.ORIGIN)
    source = _city_source(city, with_source)
    files = [
        bdd.labels_of(folder, part, str(release) if release else None) for part in ("train", "val")
    ]
    pool, scored = (
        bdd.frames(images, part, path, time, cache_dir)
        for part, path in zip(("train", "val"), files, strict=True)
    )
    ids, facts = [LABEL_IDS[name] for name in bdd.CLASSES], {"labels": files[1].name, "time": time}
    return Benchmark(
        "detection", bdd.CLASSES, source, pool, scored, ids, model_classes=city.classes, facts=facts
    )


def city2kitti(root: Folder, with_source: bool, cache_dir: Path, pool_size: PoolSize) -> Benchmark:
    folder = root / "kitti/training"
    samples = _by_stem(folder / "image_2", folder / "label_2", ".txt", read_kitti, KITTI)
    source = _city_source(Cityscapes(root, cache_dir, "detection", ["car"]), with_source)
    pool, scored = fixed_split(samples, pool_size)
    return Benchmark("detection", ["car"], source, pool, scored, [LABEL_IDS["car"]])


def sim10k2city(root: Folder, with_source: bool, cache_dir: Path) -> Benchmark:
    source, folder = [], root / "sim10k/VOC2012"
    if with_source:
        read = partial(read_voc, classes=ClassIndex(["car"], ["motorbike", "person"]))
        source = _by_stem(folder / "JPEGImages", folder / "Annotations", ".xml", read, SIM10K)
    return _to_city(Cityscapes(root, cache_dir, "detection", ["car"]), source)


def gta2city(root: Folder, with_source: bool, cache_dir: Path) -> Benchmark:
    source, folder = [], root / "gta5"
    if with_source:
        source = _by_stem(folder / "images", folder / "labels", ".png", synthetic.read_gta5, GTA5)
    return _to_city(Cityscapes(root, cache_dir, "segmentation"), source)


def synthia2city(root: Folder, with_source: bool, cache_dir: Path) -> Benchmark:
    source, folder, read = [], root / "RAND_CITYSCAPES", synthetic.read_synthia
    if with_source:
        source = _by_stem(folder / "RGB", folder / "GT/LABELS", ".png", read, SYNTHIA)
    subsets = dict.fromkeys(["miou", "miou16"], synthetic.SYNTHIA_16)
    subsets["miou13"] = synthetic.SYNTHIA_13
    city = Cityscapes(root, cache_dir, "segmentation")
    return _to_city(city, source, subsets=subsets, facts={"class_subsets": subsets})


def city2acdc(
    root: Folder, with_source: bool, cache_dir: Path, target: Several[Weather]
) -> Benchmark:
    """Each condition is a domain. ACDC's label ids are those of Cityscapes."""
    images, labels = root / "acdc/rgb_anon", root / "acdc/gt"
    parts = [f"{weather}/{part}" for weather in target for part in ("train", "val")]
    require_folders([folder / part for folder in (images, labels) for part in parts], ACDC)

    def label_of(image: Path) -> Path:
        name = f"{image.name.partition('_rgb_anon')[0]}_gt_labelIds.png"
        return labels / image.parent.relative_to(images) / name

    def frames(part: str) -> list[Sample]:
        read = cityscapes.TABLE.read
        return [
            replace(sample, domain=weather)
            for weather in dict.fromkeys(target)
            for sample in list_samples(images, f"{weather}/{part}/*/*_rgb_anon.*", label_of, read)
        ]

    source = _city_source(Cityscapes(root, cache_dir, "segmentation"), with_source)
    return Benchmark("segmentation", cityscapes.CLASSES, source, frames("train"), frames("val"))
