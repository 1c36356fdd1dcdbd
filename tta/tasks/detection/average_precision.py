"""Average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_convert

from tta.data.samples import Boxes, Size

Record = dict[str, Any]


def coco_records(
    boxes: Boxes, size: Size, image_id: int | str, categories: Sequence[int | str]
) -> list[Record]:
    """Boxes in COCO's result format; crowds are flagged as in its annotations."""
    xywh = box_convert(boxes.pixels(size), "xyxy", "xywh").double().round(decimals=2)
    scores = boxes.scores.double().round(decimals=6)
    columns = (xywh.tolist(), boxes.labels.tolist(), scores.tolist(), boxes.crowd.tolist())
    return [
        {"image_id": image_id, "category_id": categories[label], "bbox": box, "score": score}
        | ({"iscrowd": 1} if crowd else {})
        for box, label, score, crowd in zip(*columns, strict=True)
    ]


def _coco(records: Sequence[Record], images: Iterable[int], categories: Iterable[int]) -> COCO:
    # Built directly, because loadRes fails on an empty list. Ids count from 1, because the
    # matcher reads an id of 0 as "unmatched".
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in images],
        "categories": [{"id": category} for category in categories],
        "annotations": [
            {"iscrowd": 0} | record | {"id": number, "area": record["bbox"][2] * record["bbox"][3]}
            for number, record in enumerate(records, start=1)
        ],
    }
    coco.createIndex()
    return coco


def average_precision(
    targets: Sequence[Record], detections: Sequence[Record], categories: dict[int, str]
) -> dict[str, Any]:
    """AP50 and AP (IoU 0.5 to 0.95) with 101 recall points and 100 detections an image.

    A class with no labelled object has no score, and is left out of the means.
    """
    images = {record["image_id"] for record in (*targets, *detections)}
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(
            _coco(targets, images, categories), _coco(detections, images, categories), "bbox"
        )
        scorer.params.areaRng, scorer.params.maxDets = [[0, 1e10]], [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = 100 * scorer.eval["precision"][..., 0, 0].mean(1)  # (IoU thresholds, classes)
    columns = zip(scorer.params.catIds, precision.T, strict=True)
    scored = {categories[category]: column for category, column in columns if column[0] >= 0}
    ap50 = {name: float(column[0]) for name, column in scored.items()}
    ap = {name: float(column.mean()) for name, column in scored.items()}
    return {
        "ap50": float(np.mean(list(ap50.values()) or 0)),
        "ap": float(np.mean(list(ap.values()) or 0)),
        "ap50_per_class": ap50,
        "ap_per_class": ap,
    }
