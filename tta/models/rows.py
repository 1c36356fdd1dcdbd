"""The one form in which every model's predictions reach a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from tta.data.samples import mirror

# Exclusive classes; the same with a last column for "no object"; independent classes.
ScoreKind = Literal["softmax", "background", "sigmoid"]
MIN_FOREGROUND = 0.5  # Of the highest foreground score in the batch.
_PER_ROW = ("logits", "image", "regions", "boxes", "features")


@dataclass(frozen=True)
class Rows:
    """One row for each image, pixel, proposal or query of a batch, in image order.

    Coordinates are xyxy in fractions of the image, so rows hold at any resolution.
    """

    logits: Tensor  # (N, classes), and one more column with "background" scoring.
    scoring: ScoreKind
    image: Tensor  # (N,): the image in the batch that each row belongs to.
    image_count: int
    regions: Tensor  # (N, 4): where each row looks: its cell, its proposal or its query's box.
    boxes: Tensor | None = None  # (N, classes, 4), or (N, 1, 4) if all classes share one box.
    features: Tensor | None = None  # (N, D): the input of the class layer.
    # For paired rows with gradients: the detector's own loss on the other side's confident
    # detections. It trains what pairing bypasses: the RPN, or which query claims an object.
    detection_loss: Tensor | None = None
    # Each image's number of rows, where that is known without waiting for a GPU.
    counts: Sequence[int] | None = None

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, keep: Tensor | slice) -> "Rows":
        return self._map(lambda field: field[keep])

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Rows":
        fields = {name: getattr(self, name) for name in _PER_ROW}
        changed = {name: change(field) for name, field in fields.items() if field is not None}
        return replace(self, detection_loss=None, counts=None, **changed)  # type: ignore[arg-type]

    def _counts(self) -> Sequence[int]:
        if self.image_count == 1:
            return [len(self)]
        return self.counts or self.image.bincount(minlength=self.image_count).tolist()

    def split(self) -> list["Rows"]:
        """The rows of each image, as batches of one."""
        if self.image_count == 1:
            return [replace(self, detection_loss=None)]
        ends = accumulate(self._counts(), initial=0)
        parts = [self[start:end] for start, end in pairwise(ends)]
        return [replace(p, image=torch.zeros_like(p.image), image_count=1) for p in parts]

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """One batch made of several."""
        if len(parts) == 1:
            return parts[0]
        present = [name for name in _PER_ROW if getattr(parts[0], name) is not None]
        fields = {name: torch.cat([getattr(part, name) for part in parts]) for name in present}
        images, count = [], 0
        for part in parts:
            images.append(part.image + count)
            count += part.image_count
        fields["image"] = torch.cat(images)
        losses = [p.detection_loss * p.image_count for p in parts if p.detection_loss is not None]
        if losses:
            fields["detection_loss"] = torch.stack(losses).sum() / count
        counts = [number for part in parts for number in part._counts()]
        return replace(parts[0], image_count=count, counts=counts, **fields)  # type: ignore[arg-type]

    def detach(self) -> "Rows":
        return replace(self._map(Tensor.detach), counts=self.counts)

    def occupied(self) -> tuple[list[int], "Rows"]:
        """The images that have rows, and these rows as a batch of those images alone."""
        images, renumbered = self.image.unique(return_inverse=True)
        return images.tolist(), replace(
            self, image=renumbered, image_count=len(images), counts=None
        )

    def foreground_mask(self) -> Tensor:
        """`(N,)`: whether each row more likely shows something than not."""
        return self.foreground().detach() >= MIN_FOREGROUND

    def sample(self, per_image: int) -> Tensor:
        """The positions of at most `per_image` random rows of each image that show something.

        Memory and loss scale then follow neither the image size nor a detector's many blanks.
        """
        foreground = self.foreground().detach()
        chosen = (foreground >= MIN_FOREGROUND * foreground.max()) if len(self) else foreground
        positions = chosen.nonzero()[:, 0]
        parts = positions.split(self.image[positions].bincount(minlength=1).tolist())
        return torch.cat(
            [p if len(p) <= per_image else p[torch.randperm(len(p))[:per_image]] for p in parts]
        )

    def classes(self) -> "Rows":
        """Which class each row is, given that it shows something: a plain softmax, no boxes.

        A single class has nothing to be told from but the background, which then stays.
        """
        logits = self.logits[:, :-1] if self.scoring == "background" else self.logits
        if logits.shape[1] == 1:
            logits = self.log_outcomes()[:, 0]
        return replace(self, logits=logits, scoring="softmax", boxes=None)

    def with_classes(self, logits: Tensor, positions: Tensor | slice = slice(None)) -> "Rows":
        """The inverse of `classes`: new class logits for some rows, and the old background."""
        changed = self.logits.clone()
        if self.scoring == "sigmoid" and changed.shape[1] == 1:  # The columns are yes and no.
            changed[positions] = logits[:, :1] - logits[:, 1:]
        else:
            total = self.classes().logits[positions].logsumexp(1, keepdim=True)
            changed[positions, : logits.shape[1]] = logits.log_softmax(1) + total
        return replace(self, logits=changed)

    def mirror(self) -> "Rows":
        """The same rows in the images flipped left to right."""
        boxes = None if self.boxes is None else mirror(self.boxes)
        return replace(self, regions=mirror(self.regions), boxes=boxes)

    def log_outcomes(self) -> Tensor:
        """Log-probabilities as `(N, choices, outcomes)`: one choice, or a yes/no for each class."""
        if self.scoring == "sigmoid":
            return F.logsigmoid(torch.stack([self.logits, -self.logits], -1))
        return self.logits.log_softmax(-1)[:, None]

    def with_outcomes(self, log_outcomes: Tensor) -> "Rows":
        """The inverse of `log_outcomes`. The values need not be normalised."""
        if self.scoring == "sigmoid":
            return replace(self, logits=log_outcomes[..., 0] - log_outcomes[..., 1])
        return replace(self, logits=log_outcomes[:, 0])

    def probs(self) -> Tensor:
        """`(N, classes)`, without the background."""
        if self.scoring == "sigmoid":
            return self.logits.sigmoid()
        probs = self.logits.softmax(-1)
        return probs[:, :-1] if self.scoring == "background" else probs

    def foreground(self) -> Tensor:
        """`(N,)`: how likely each row is to show anything; 1 for pixels."""
        return self.probs().amax(-1) if self.scoring == "sigmoid" else self.probs().sum(-1)

    def entropy(self) -> Tensor:
        """`(N,)`, in nats."""
        log_p = self.log_outcomes()
        return -(log_p.exp() * log_p).sum((1, 2))

    def cross_entropy(self, teacher: "Rows") -> Tensor:
        """`(N,)`, with the teacher's probabilities as targets."""
        return -(teacher.log_outcomes().exp() * self.log_outcomes()).sum((1, 2))

    def kl(self, teacher: "Rows") -> Tensor:
        """`(N,)`: KL(teacher || self), row by row."""
        log_t = teacher.log_outcomes()
        return (log_t.exp() * (log_t - self.log_outcomes())).sum((1, 2))


def weighted_mean(values: Tensor, weights: Tensor | None = None) -> Tensor:
    """A mean that is zero, not NaN, when there are no rows or next to no weight."""
    if weights is None:
        return values.sum() / max(len(values), 1)
    return (values * weights).sum() / weights.sum().clamp(min=1)
