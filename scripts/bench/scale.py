"""How time and memory grow: with the budget, with the scored images, and at full size."""

from functools import partial
from pathlib import Path

from bench.inputs import CLASSES, label_of, placed, write_pictures
from bench.methods import method_on
from bench.timing import Groups, Work
from tta.data.images import Images, Resolution
from tta.data.samples import Benchmark, Sample
from tta.evaluation.evaluator import evaluate

FULL_SIZE = {"faster_rcnn": (1200, 600), "deformable_detr": (1333, 800), "drn": (1024, 512)}


def scoring(scratch: Path, count: int) -> Work:
    model, (path,) = placed("drn_tiny"), write_pictures(scratch / "scored", 1, (512, 256))
    mask = label_of(
        "segmentation", Images([Sample(path.parent, path.name, len)], Resolution(256))[0]
    )
    samples = [Sample(path.parent, path.name, lambda _: mask)] * count
    images = Images(samples, Resolution(256), cache_bytes=0)
    benchmark = Benchmark("segmentation", CLASSES, [], [], samples)
    return Work(partial(evaluate, model, benchmark, images, 4), count, warm_up=False)


def groups(scratch: Path, large: bool) -> Groups:
    fit = partial(method_on, "test", "faster_rcnn_tiny", (256, 128))
    yield "scale: budget", {f"test on {n}": partial(fit, n) for n in (64, 640)}
    yield "scale: scoring", {f"{n} images": partial(scoring, scratch, n) for n in (64, 640)}
    if large:
        yield (
            "scale: full size",
            {a: partial(method_on, "test", a, s, 4) for a, s in FULL_SIZE.items()},
        )
