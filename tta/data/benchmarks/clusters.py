"""Grouping images by k-means on an ImageNet model's pooled features."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch.nn import functional as F

from tta.data.images import CentreCrop, Images
from tta.data.samples import Sample, require_no_faults
from tta.utils.batches import in_order
from tta.utils.errors import InputError, some
from tta.utils.files import fingerprint, read_json, stamps, write_json

FORMAT = 1
ROUNDS = 100
BATCH_SIZE = 32


@dataclass(frozen=True)
class Assignment:
    format: int
    encoder: str
    clusters: int
    images: dict[str, int]  # Clusters are numbered from the largest.


@torch.no_grad()
def _embed(samples: Sequence[Sample], encoder: str, device: str) -> np.ndarray:
    import timm  # Slow to import.

    try:
        network = timm.create_model(encoder, pretrained=True, num_classes=0).eval()
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot load dataset.encoder={encoder}: {str(error).splitlines()[0]}\n"
            "Check the connection to huggingface.co, or name another timm model."
        ) from error
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    config = timm.data.resolve_model_data_config(network)
    mean, std = (255 * torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    images = Images(samples, CentreCrop(config["input_size"][-1], squash=True), cache_bytes=0)
    features = [
        F.normalize(network(((torch.stack(batch) - mean) / std).to(device))).cpu()
        for batch in in_order(images, BATCH_SIZE, "Embedding")
    ]
    return torch.cat(features).numpy()


def _is_readable(path: Path) -> bool:
    try:
        read_json(path, Assignment)
    except InputError:
        return False
    return True


def assign_clusters(
    samples: Sequence[Sample],
    clusters: int,
    encoder: str,
    stored: Path | None,
    cache_dir: Path,
    device: str,
) -> Assignment:
    """Read a `stored` assignment, or make one and cache it."""
    require_no_faults(samples)
    if len(samples) < clusters:
        raise InputError(f"{len(samples)} images cannot form dataset.clusters={clusters}.")
    key = fingerprint([FORMAT, stamps(sample.path for sample in samples), clusters, encoder])
    path = stored or cache_dir / f"indexes/clusters-{key}.json"
    if not (stored or _is_readable(path)):
        features = _embed(samples, encoder, device)
        _, labels = kmeans2(features, clusters, ROUNDS, minit="++", seed=np.random.default_rng(0))
        ranks = (-np.bincount(labels, minlength=clusters)).argsort(kind="stable").argsort()
        images = {s.name: rank for s, rank in zip(samples, ranks[labels].tolist(), strict=True)}
        write_json(path, asdict(Assignment(FORMAT, encoder, clusters, images)), indent=None)
    assignment = read_json(path, Assignment)
    if assignment.format > FORMAT:
        raise InputError(f"{path} was written by a newer tta-lab. Upgrade to read it.")
    if assignment.clusters != clusters:
        raise InputError(f"{path} is for dataset.clusters={assignment.clusters}.")
    if missing := [sample.name for sample in samples if sample.name not in assignment.images]:
        raise InputError(f"{path} has no cluster for {some(missing)}.")
    return assignment
