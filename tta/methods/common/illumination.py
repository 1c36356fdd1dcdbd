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
MEAN, DEVIATION, MOST_GAIN = 115, 55, 8  # Of a usual photograph's pixels.


def relight(image: Tensor) -> Tensor:
    pixels, (height, width) = image[None].float(), image.shape[1:]
    small = (LIGHT_HEIGHT, max(8, round(LIGHT_HEIGHT * width / height)))
    light = gaussian_blur(F.adaptive_avg_pool2d(pixels.mean(1, keepdim=True), small), 9, LIGHT_BLUR)
    detail = pixels - LIGHT_REMOVED * F.interpolate(light, (height, width), mode="bilinear")
    gain = (DEVIATION / detail.std()).clamp(max=MOST_GAIN)
    return ((detail - detail.mean()) * gain + MEAN).clamp(0, 255).byte()[0]


@dataclass(frozen=True)
class Relighting:
    strength: Fraction
    # The severity rises from 0 to 1 as relighting multiplies the model's sure finds by these.
    ramp: tuple[PositiveFloat, PositiveFloat] | None

    @torch.no_grad()
    def apply(self, model: Adapter, images: Sequence[Tensor], batch_size: int) -> dict[str, float]:
        """Shift and scale each layer, so that the pool gives it the inputs that relit images do."""

        def sure_finds(pool: Sequence[Tensor]) -> float:
            batches = in_order(pool, batch_size, "Shift")
            return 1 + sum(float(model(b).probs().amax(1).pow(4).sum()) for b in batches)

        raw = images[:SHIFT_IMAGES]
        relit, values = list(map(relight, raw)), {"alignment/severity": 1.0}
        if self.ramp:
            gain = sure_finds(relit) / sure_finds(raw)
            values = {"alignment/gain": gain, "alignment/severity": position_on(self.ramp, gain)}
        if strength := self.strength * values["alignment/severity"]:
            wanted = norms.measure_statistics(model, in_order(relit, batch_size, "Statistics"))
            norms.restate_statistics(model.network, wanted)
            norms.blend_statistics(model, in_order(raw, batch_size, "Statistics"), strength)
        return values
