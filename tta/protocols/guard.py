"""Telling without labels whether adaptation has damaged a model. `docs/guard.md` explains it."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torchvision.transforms import v2

from tta.batches import ImageSet, in_order
from tta.data.augment import Photometric, rescale
from tta.data.samples import Boxes, Label, mirror
from tta.models.adapter import Adapter
from tta.protocols.agreement import LOOKS, Look
from tta.randomness import RandomState

PROBES = {"classification": 128, "detection": 16, "segmentation": 16}  # Images that are examined.
FEWEST = 4  # Fewer images say nothing about a model.
MASK_SIZE = (120, 88)

# Each of these is a share of the source model's value.
STEADINESS, KEPT, CONFIDENCE = 0.95, 0.85, 0.85
VARIETY = {"classification": 0.9, "detection": 0.7, "segmentation": 0.9}  # Duplicates may go.
LEAST_KEPT = {"classification": 0.55, "detection": 0.7, "segmentation": 0.55}
BLIND = 0.6  # A source with less than this share of the adapted model's variety is no reference.
# Without a reference: the least steadiness, unless the model keeps the second share.
UNREFERENCED = {
    "classification": (0.21, LEAST_KEPT["classification"]),
    "detection": (0.62, 2),
    "segmentation": (0.42, 2),
}


@dataclass(frozen=True)
class Finding:
    damage: str | None
    signals: dict[str, float]


class Guard:
    """Remembers what the source model makes of some images, and compares other models with it."""

    def __init__(self, source: Adapter, images: ImageSet, batch_size: int) -> None:
        self.task, self.batch_size = source.task, batch_size
        probes = (images[index] for index in range(min(len(images), PROBES[self.task])))
        self.plain = sorted(probes, key=lambda image: image.shape)
        with RandomState(0):
            self.changed = [_changed(image, source.located) for image in self.plain]
        self.source = self._look(source)

    @torch.no_grad()
    def _look(self, model: Adapter) -> Look:
        def labels(images: list[Tensor]) -> list[Label]:
            batches = in_order(images, self.batch_size, "Guard")
            return [model.decode(r, MASK_SIZE).to("cpu") for b in batches for r in model(b).split()]

        return LOOKS[self.task](labels(self.plain), list(map(_mirrored, labels(self.changed))))

    def examine(self, model: Adapter, trained: bool = True) -> Finding:
        """Training on these images flatters a model, so one that had little gets more leeway."""
        values = (t for t in model.state_dict().values() if t.is_floating_point())
        if not torch.stack([tensor.sum() for tensor in values]).isfinite().all():
            return Finding("its weights are not finite", {})
        source, look = self.source, self._look(model)
        signals = {"kept": source.kept_by(look)}
        for name in ("variety", "steadiness", "confidence"):
            signals |= {name: getattr(look, name)(), f"source_{name}": getattr(source, name)()}
        damage = damage_in(self.task, source, look, trained)
        return Finding(damage, {k: round(v, 3) for k, v in signals.items() if math.isfinite(v)})


def damage_in(task: str, source: Look, look: Look, trained: bool = True) -> str | None:
    """Disagreeing with the source is no damage where the source itself sees next to nothing."""
    kept, steadiness, variety = source.kept_by(look), look.steadiness(), look.variety()
    is_blind, noise = source.variety() < BLIND * variety, source.noise()
    least, excuse = UNREFERENCED[task]
    if len(look.plain) < FEWEST:
        return f"under {FEWEST} images cannot show that it is sound"
    if variety < (VARIETY[task] - noise) * source.variety():
        things = "objects" if task == "detection" else "classes"
        return f"it finds {variety:.1f} {things} where the source finds {source.variety():.1f}"
    if (is_blind or task == "classification") and steadiness < least and not kept >= excuse:
        return "its predictions on two views of an image hardly agree"
    if look.confidence() < CONFIDENCE * source.confidence():
        return "it is less sure of new views than the source is"
    if is_blind and task != "detection":  # A blind detector misses objects, but its finds hold.
        return None
    reference = 0 if is_blind else source.steadiness()
    if steadiness < (STEADINESS if trained else KEPT) * reference - noise:
        return "its predictions depend more on the view than the source's do"
    if kept < max(KEPT * reference, LEAST_KEPT[task]) - noise:
        return f"it keeps only {kept:.0%} of the source's steady predictions"
    return None


def _changed(image: Tensor, located: bool) -> Tensor:
    """A mirrored view that stands in for an image which the model has not been trained on."""
    if located:
        return Photometric(0.2, 0, 0)(rescale(image, 0.875)).flip(-1)
    image = v2.RandomResizedCrop(image.shape[1:], (0.4, 0.6))(image)
    image = v2.RandomRotation(25, v2.InterpolationMode.BILINEAR)(image)
    return Photometric(0.4, 0, 0)(image).flip(-1)


def _mirrored(label: Label) -> Label:
    if isinstance(label, Boxes):
        return replace(label, xyxy=mirror(label.xyxy))
    return label.flip(-1) if isinstance(label, Tensor) else label
