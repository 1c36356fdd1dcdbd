"""Image classifiers: any network that ends in a class layer. Rows are images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.weight_norm import WeightNorm

from tta.data.images import CentreCrop, Resolution
from tta.data.samples import Category, Size
from tta.models.adapter import IMAGENET_MEAN, IMAGENET_STD, Adapter
from tta.models.heads import all_but, with_features
from tta.models.norms import batch_norms
from tta.models.rows import Rows, ScoreKind

LABEL_SMOOTHING = 0.1  # As SHOT's source models are trained.


class Classifier(Adapter):
    task = "classification"
    located = False

    def __init__(
        self,
        network: nn.Module,
        family: str,
        head: str,
        classes: Sequence[str],
        crop: CentreCrop,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        """`head` names the class layer, and `crop` is the network's own resizing."""
        super().__init__(_copyable(network), classes, mean, std)
        self.family, self._head, self.crop = family, head, crop
        for layer in batch_norms(network).values():
            # A classifier's statistics were tracked, even if its file is older than the counter.
            layer.num_batches_tracked.clamp_(min=1)

    def resolution(self, size: int | Size | None, longest_side: int | None) -> Resolution:
        return replace(self.crop, size=size or self.crop.size)

    def class_layer(self) -> nn.Module:
        return self.network.get_submodule(self._head)

    def encoder(self) -> nn.Module:
        return all_but(self.class_layer(), self.network)

    def heavy_modules(self) -> Sequence[nn.Module]:
        return [self.network]

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and the features that the class layer made them from."""
        logits, features = with_features(self.class_layer(), self.network, pixels)
        return logits, features.flatten(1)

    def _forward(self, pixels: Tensor, like: Rows | None) -> Rows:
        logits, features = self._run(pixels)
        count = len(pixels)
        image = torch.arange(count, device=self.device)
        # The box (0, 0, 1, 1), made on the device: copying it there would wait for a GPU.
        whole = (torch.arange(4, device=self.device) // 2).to(logits).expand(count, 4)
        scoring: ScoreKind = "sigmoid" if self.multi_label else "softmax"
        rows = Rows(logits, scoring, image, count, whole, features=features, counts=[1] * count)
        return rows if like is None else rows[like.image]

    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        return [self._run(pixels)[1][..., None, None]]

    def _loss(self, pixels: Tensor, targets: Sequence[Category]) -> Tensor:
        labels = torch.tensor([target.index for target in targets], device=self.device)
        logits = self._run(pixels)[0]
        if self.multi_label:
            present = F.one_hot(labels, len(self.classes)).to(logits)
            return F.binary_cross_entropy_with_logits(logits, present)
        return F.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)

    def decode(self, rows: Rows, size: Size) -> Category:
        probs = rows.probs()[0].nan_to_num()  # A diverged model has no confidence.
        score, index = probs.max(0)
        if self.multi_label:
            return Category(int(index), float(score), probabilities=tuple(probs.tolist()))
        return Category(int(index), float(score))


def _copyable(network: Any) -> nn.Module:
    """Replace hook-based weight normalisation, which `deepcopy` refuses, by its successor."""
    for layer in list(network.modules()):
        for hook in list(layer._forward_pre_hooks.values()):
            if isinstance(hook, WeightNorm):
                nn.utils.remove_weight_norm(layer, hook.name)
                nn.utils.parametrizations.weight_norm(layer, hook.name, hook.dim)
    return network
