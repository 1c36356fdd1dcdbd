"""Dilated residual networks as segmenters."""

from collections.abc import Sequence

from torch import nn

from tta.models.adapters.segmenter import Segmenter
from tta.models.nets.backbones import Backbone
from tta.models.nets.drn import DRN, LEVELS, Variant, drn_base
from tta.utils.errors import InputError

Triple = tuple[float, float, float]


def drn(
    classes: Sequence[str],
    initialise: bool,
    mean: Triple,
    std: Triple,
    variant: Variant | None = None,
    backbone: Backbone | None = None,
) -> Segmenter:
    """A C or D `variant` with random weights, or DRN-A on a ResNet `backbone`."""
    if backbone and not variant:
        resnet = backbone.build(initialise, output_stride=8, out_indices=(4,))
        base = nn.Sequential(*resnet.children())
        network = DRN(base, resnet.feature_info.channels()[0], len(classes))
    elif variant and not backbone:
        network = DRN(drn_base(variant), LEVELS[-1][0], len(classes))
    else:
        raise InputError("A DRN takes a variant (C and D) or a backbone (A). Give one of the two.")
    return Segmenter(network, "drn", "base", "seg", classes, mean, std)
