"""How time and memory grow: with the budget, with the scored images, and at full size."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.inputs import CLASSES, label_of, placed, write_pictures
from bench.methods import method_on
from bench.timing import Groups, Work
from tta.data.images import Images, Resolution
from tta.data.samples import Benchmark, Sample
from tta.evaluation.evaluator import evaluate
from tta.utils.digests import SETTLED_NANOSECONDS, content_digests

FULL_SIZE = {"faster_rcnn": (1200, 600), "deformable_detr": (1333, 800), "drn": (1024, 512)}
FILE_BYTES = 50_000


def scoring(scratch: Path, count: int) -> Work:
    model, (path,) = placed("drn_tiny"), write_pictures(scratch / "scored", 1, (512, 256))
    mask = label_of(
        "segmentation", Images([Sample(path.parent, path.name, len)], Resolution(256))[0]
    )
    samples = [Sample(path.parent, path.name, lambda _: mask)] * count
    images = Images(samples, Resolution(256), cache_bytes=0)
    benchmark = Benchmark("segmentation", CLASSES, [], [], samples)
    return Work(partial(evaluate, model, benchmark, images, 4), count, warm_up=False)


def fingerprinting(scratch: Path, count: int, repeated: bool) -> Work:
    paths = [scratch / f"files/{number}.jpg" for number in range(count)]
    if not paths[0].exists():
        paths[0].parent.mkdir()
        for path in paths:
            path.write_bytes(os.urandom(FILE_BYTES))
        time.sleep(SETTLED_NANOSECONDS / 1e9)
    cache_dir = Path(tempfile.mkdtemp(dir=scratch))
    return Work(partial(content_digests, paths, cache_dir), count, warm_up=repeated)


def groups(scratch: Path, large: bool) -> Groups:
    fit = partial(method_on, "test", "faster_rcnn_tiny", (256, 128))
    yield "scale: budget", {f"test on {n}": partial(fit, n) for n in (64, 640)}
    yield "scale: scoring", {f"{n} images": partial(scoring, scratch, n) for n in (64, 640)}
    files = partial(fingerprinting, scratch, 25_000)
    yield "scale: fingerprints", {"first": partial(files, False), "again": partial(files, True)}
    if large:
        yield (
            "scale: full size",
            {a: partial(method_on, "test", a, s, 4) for a, s in FULL_SIZE.items()},
        )
