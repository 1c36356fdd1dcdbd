"""DRN as a backbone of mmsegmentation. Exported configs import this module by its name."""

from torch import Tensor, nn

from tta.models.io.backends import importing
from tta.models.nets.drn import Variant, drn_base

with importing("mmsegmentation"):
    from mmseg.registry import MODELS


@MODELS.register_module(force=True)
class DRN(nn.Module):
    """It has one output, of 512 channels at stride 8."""

    def __init__(self, variant: Variant = "d_22") -> None:
        super().__init__()
        self.base = drn_base(variant)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.base(pixels),)
