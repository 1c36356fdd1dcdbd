"""Benchmarks on COCO 2017 (Lin et al., 2014): its validation set, and clusters of its images."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from tta.data.benchmarks.clusters import assign_clusters
from tta.data.formats.base import Export
from tta.data.formats.coco import CocoJson
from tta.data.formats.pairing import require_folders
from tta.data.names import ClassIndex
from tta.data.samples import Benchmark, Sample
from tta.data.splits import fixed_split
from tta.utils.errors import InputError, some
from tta.utils.options import Folder, PoolSize

Part = Literal["train2017", "val2017"]
ORIGIN = "Unpack the 2017 images and annotations of https://cocodataset.org/#download into coco/."


def _read(root: Path, part: Part) -> tuple[CocoJson, Benchmark]:
    """All of a part's images, as the scored set."""
    require_folders([root / part, root / "annotations"], ORIGIN)
    labels = root / f"annotations/instances_{part}.json"
    file = CocoJson(Export(root / part, labels, "data_root", "detection"))
    classes = ClassIndex(file.categories.values())
    samples = file.samples(classes, file.categories)
    return file, Benchmark("detection", classes.names, [], [], samples, list(file.categories))


def coco(root: Folder, with_source: bool, pool_size: PoolSize) -> Benchmark:
    _, whole = _read(root, "val2017")
    source = _read(root, "train2017")[1].scored if with_source else []
    pool, scored = fixed_split(whole.scored, pool_size)
    return replace(whole, source=source, pool=pool, scored=scored)


def coco_clusters(
    root: Folder,
    with_source: bool,
    cache_dir: Path,
    device: str,
    part: Part,
    clusters: Annotated[int, Field(ge=2, strict=True)],
    held_out: Annotated[int, Field(ge=0, strict=True)],
    encoder: str,
    assignment: Folder | None,
    pool_size: PoolSize,
) -> Benchmark:
    """One cluster is the target, and the others are the source."""
    if held_out >= clusters:
        raise InputError(f"dataset.held_out={held_out}, but clusters run from 0 to {clusters - 1}.")
    file, whole = _read(root, part)
    record = assign_clusters(whole.scored, clusters, encoder, assignment, cache_dir, device)
    target = [sample for sample in whole.scored if record.images[sample.name] == held_out]
    source = [sample for sample in whole.scored if record.images[sample.name] != held_out]
    if len(target) < 2:
        raise InputError(
            f"Cluster {held_out} has under two images. Choose another dataset.held_out."
        )
    pool, scored = fixed_split(target, pool_size)

    def missing(samples: Sequence[Sample]) -> list[str]:
        present = file.names_in({sample.id for sample in samples})
        return [name for name in whole.classes if name not in present]

    lacking = {"source": missing(source), "target": missing(target)}
    notes = [
        f"The {side} has no object of {len(names)} classes: {some(names, 6)}."
        for side, names in lacking.items()
        if names
    ]
    if not with_source:
        notes.append("A checkpoint that was trained on all of COCO has seen the held-out images.")
    return replace(
        whole,
        source=source if with_source else [],
        pool=pool,
        scored=scored,
        facts={"clusters": clusters, "held_out": held_out, "missing_classes": lacking},
        files={"clusters.json": asdict(record)},
        notes=notes,
    )
