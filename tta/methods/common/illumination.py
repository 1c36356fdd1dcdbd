"""Alignment for a model whose BatchNorm was frozen, and so knows no source statistics.

The pool itself stands in for the source images, once its haze and uneven light are taken out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2.functional import gaussian_blur

from tta.methods.common.bn_adapt import SHIFT_IMAGES, position_on
from tta.models import norms
from tta.models.adapter import Adapter
from tta.utils.batches import in_order
from tta.utils.options import Fraction

LIGHT_HEIGHT, LIGHT_BLUR = 64, 1.92  # The light is the image at this height, blurred.
LIGHT_REMOVED = 0.75
MEAN, DEVIATION = 115, 55  # Of a usual photograph's pixels.
MAX_GAIN = 8


def normalise_illumination(image: Tensor) -> Tensor:
    pixels = image[None].float()
    height, width = image.shape[1:]
    small = (LIGHT_HEIGHT, max(8, round(LIGHT_HEIGHT * width / height)))
    light = gaussian_blur(F.adaptive_avg_pool2d(pixels.mean(1, keepdim=True), small), 9, LIGHT_BLUR)
    detail = pixels - LIGHT_REMOVED * F.interpolate(light, (height, width), mode="bilinear")
    gain = (DEVIATION / detail.std()).clamp(max=MAX_GAIN)
    return ((detail - detail.mean()) * gain + MEAN).clamp(0, 255).byte()[0]


@dataclass(frozen=True)
class Relighting:
    strength: Fraction
    # The gain is the factor by which normalised illumination raises the number of confident
    # detections. Between these two gains, the severity rises from 0 to 1.
    ramp: tuple[PositiveFloat, PositiveFloat] | None

    @torch.no_grad()
    def apply(self, model: Adapter, images: Sequence[Tensor], batch_size: int) -> dict[str, float]:
        """Shift and scale each layer, so that raw images give it the inputs of normalised ones."""

        def confident_detections(pool: Sequence[Tensor]) -> float:
            """A soft count, which starts at 1 so that it can divide."""
            batches = in_order(pool, batch_size, "Shift")
            confidences = (model(batch).probs().amax(1) for batch in batches)
            return 1 + sum(float(confidence.pow(4).sum()) for confidence in confidences)

        raw = images[:SHIFT_IMAGES]
        normalised = [normalise_illumination(image) for image in raw]
        values = {"alignment/severity": 1.0}
        if self.ramp:
            gain = confident_detections(normalised) / confident_detections(raw)
            values = {"alignment/gain": gain, "alignment/severity": position_on(self.ramp, gain)}
        if strength := self.strength * values["alignment/severity"]:
            wanted = norms.measure_statistics(model, in_order(normalised, batch_size, "Statistics"))
            norms.restate_statistics(model.network, wanted)
            norms.blend_statistics(model, in_order(raw, batch_size, "Statistics"), strength)
        return values
