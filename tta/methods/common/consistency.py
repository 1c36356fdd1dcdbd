"""TeST's stage 1 loss: a strong view's features must match those predicted from a weak view."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tta.data.transforms import rand_augment, rotate_crop
from tta.models.adapter import Adapter
from tta.utils.batches import in_order

# Locations that are kept for each image, and for the whole pool.
LOCATIONS, ALL_LOCATIONS = 1024, 2**18
HIDDEN = 256


def _predictor(features: Tensor) -> nn.Sequential:
    width = features.shape[-1]
    layers = nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, width)
    return nn.Sequential(*layers).to(features.device)


class PooledConsistency:
    """The paper's equation 1, with gradients through both views and a random predictor.

    The views differ in geometry, so features are averaged over each image.
    """

    def __init__(self, teacher: Adapter, images: Sequence[Tensor]) -> None:
        self.teacher, self.images = teacher, images
        with torch.no_grad():
            self.predictor = _predictor(teacher.encode(images[:1])[0])

    def __call__(self, batch: list[int]) -> dict[str, Tensor]:
        def pooled(views: list[Tensor]) -> Tensor:
            return torch.stack([features.mean(0) for features in self.teacher.encode(views)])

        weak = pooled([rotate_crop(self.images[index]) for index in batch])
        strong = pooled([rand_augment(self.images[index]) for index in batch])
        return {"consistency": F.mse_loss(strong, self.predictor(weak))}


class AnchoredConsistency:
    """The same distance at each location, with the weak side held where the head expects it.

    The weak view is the image itself, encoded once before training. The predictor is residual
    and starts as the identity.
    """

    def __init__(
        self,
        teacher: Adapter,
        images: Sequence[Tensor],
        batch_size: int,
        strong: Callable[[Tensor], Tensor],
    ) -> None:
        self.teacher, self.images, self.strong = teacher, images, strong
        self.anchors: list[tuple[Tensor, Tensor]] = []
        kept = max(1, min(LOCATIONS, ALL_LOCATIONS // len(images)))
        with torch.no_grad():
            for batch in in_order(images, batch_size, "Anchors"):
                for features in teacher.encode(batch):
                    locations = torch.randperm(len(features))[:kept].to(features.device)
                    self.anchors.append((locations, features[locations]))
        self.predictor = _predictor(self.anchors[0][1])
        for parameter in self.predictor[-1].parameters():
            nn.init.zeros_(parameter)

    def __call__(self, batch: list[int]) -> dict[str, Tensor]:
        views = [self.strong(self.images[index]) for index in batch]
        encoded = zip(batch, self.teacher.encode(views), strict=True)
        strong = torch.cat([features[self.anchors[index][0]] for index, features in encoded])
        weak = torch.cat([self.anchors[index][1] for index in batch])
        return {"consistency": F.mse_loss(strong, weak + self.predictor(weak))}
