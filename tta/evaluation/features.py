"""A sample of a model's features on the scored images, for feature plots and retrieval."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.data.images import Images
from tta.data.samples import Benchmark
from tta.evaluation.records.details import pack_array, pack_image
from tta.methods.base import Method
from tta.models.adapter import Adapter
from tta.tasks import task_named
from tta.utils.batches import in_order

IMAGES = 256
POINTS = 800
QUERIES = 4
NEIGHBOURS = 3
THUMBNAIL = 256


@dataclass(frozen=True)
class Survey:
    indices: list[int]
    pooled: Tensor  # The encoder's mean output for each image.
    points: Tensor  # The features of sampled rows.
    names: list[str]  # Each one's class: its label if it is an image, and else its prediction.


@torch.no_grad()
def survey(model: Adapter, benchmark: Benchmark, images: Images, batch_size: int) -> Survey:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        indices = torch.randperm(len(images))[:IMAGES].tolist()
        pooled, points, names = [], [], []
        for batch in in_order([images[index] for index in indices], batch_size, "Features"):
            pooled += [features.mean(0).cpu() for features in model.encode(batch)]
            rows = model(batch)
            if model.located:  # Each image of a classifier counts, even one without a class.
                rows = rows[rows.sample(POINTS // len(indices))]
            objects = rows.classes()
            points.append(objects.features.cpu())
            names += [
                model.classes[index] for index in objects.logits[:, : len(model.classes)].argmax(1)
            ]
    if not model.located:
        task = task_named(benchmark.task)
        names = [benchmark.classes[task.main_class(images.label(index))] for index in indices]
    return Survey(indices, torch.stack(pooled), torch.cat(points), names)


def feature_details(
    before: Survey, method: Method, benchmark: Benchmark, images: Images, batch_size: int
) -> dict[str, Any]:
    after = survey(method.model, benchmark, images, batch_size)
    details: dict[str, Any] = {
        "coloured_by": "prediction" if method.model.located else "label",
        "source": {"points": pack_array(before.points), "names": before.names},
        "adapted": {"points": pack_array(after.points), "names": after.names},
    }
    if generated := method.generated_features():
        names = [method.model.classes[index] for index in generated[1]]
        details["generated"] = {"points": pack_array(generated[0]), "names": names}
    unit = F.normalize(after.pooled - after.pooled.mean(0))
    similarity = (unit[:QUERIES] @ unit.T).fill_diagonal_(torch.inf)  # A query comes first.
    nearest = similarity.topk(min(NEIGHBOURS + 1, len(unit))).indices.tolist()
    details["retrieval"] = [
        [pack_image(images[after.indices[position]], THUMBNAIL) for position in line]
        for line in nearest
    ]
    return details
