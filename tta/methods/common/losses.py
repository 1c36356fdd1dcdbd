"""Loss terms that several methods share. Each is zero, not NaN, for no rows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.models.rows import Rows, weighted_mean

TEMPERATURE = 0.07  # Of InfoNCE.


def diversity(probs: Tensor) -> Tensor:
    """The negative entropy of the mean prediction: lowest when all classes are used alike."""
    mean = probs.sum(0) / max(len(probs), 1)
    return (mean * (mean + 1e-6).log()).sum()


def attraction(probs: Tensor, targets: Tensor) -> Tensor:
    """The mean over rows of -p·t."""
    return -weighted_mean((probs * targets).sum(1))


def dispersion(probs: Tensor) -> Tensor:
    """The mean over rows of p_i·p_j summed over all other rows j, without an N x N matrix."""
    return (probs.sum(0).square().sum() - probs.square().sum()) / max(len(probs), 1)


def balanced_dispersion(probs: Tensor, weight: float | None) -> Tensor:
    """Dispersion grows with rows over classes. A weight of None divides that out."""
    return dispersion(probs) * (
        probs.shape[1] / max(len(probs) - 1, 1) if weight is None else weight
    )


def hard_cross_entropy(rows: Rows, labels: Tensor) -> Tensor:
    return weighted_mean(F.cross_entropy(rows.logits, labels, reduction="none"))


def symmetric_cross_entropy(a: Rows, b: Rows) -> Tensor:
    """`(N,)`."""
    return (a.cross_entropy(b) + b.cross_entropy(a)) / 2


def info_nce(queries: Tensor, keys: Tensor, others: Tensor, is_negative: Tensor) -> Tensor:
    """Unit queries must be nearer to their own keys than to their negatives among `others`."""
    negatives = (queries @ others.T).masked_fill(~is_negative, -torch.inf)
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), negatives], 1) / TEMPERATURE
    return -weighted_mean(logits.log_softmax(1)[:, 0])
