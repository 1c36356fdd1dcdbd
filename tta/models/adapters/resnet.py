"""The classifier of SHOT and pSTarC, and the layouts of their released files."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor

from tta.data.images import CentreCrop
from tta.models.adapters.classifier import Classifier
from tta.models.capabilities import ReadsForeignWeights
from tta.models.io.key_mapping import renamed
from tta.models.nets.backbones import Backbone
from tta.models.nets.resnet import BottleneckResNet

# The released files for VisDA, Office-Home and DomainNet-126 each name the layers differently.
RELEASED = {
    r"^feature_layers\..*": None,  # Office-Home's second copy of the trunk.
    r"^(encoder\.0\.fc|bottleneck|bottle)\.(?=weight|bias)": "bottleneck.linear.",
    r"^(encoder\.1|bn)\.": "bottleneck.norm.",
    r"^(encoder\.0\.)?(?=conv1|bn1|layer\d)": "trunk.",
    r"^fc\.weight_g": "head.parametrizations.weight.original0",
    r"^fc\.weight_v": "head.parametrizations.weight.original1",
    r"^fc\.bias": "head.bias",
}


class ResNetClassifier(Classifier, ReadsForeignWeights):
    def convert_state_dict(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return renamed(weights, RELEASED)


def resnet(
    classes: Sequence[str],
    initialise: bool,
    backbone: Backbone,
    bottleneck: PositiveInt,
    crop_share: Annotated[float, Field(gt=0, le=1)],
) -> Classifier:
    trunk = backbone.build(initialise, out_indices=(4,))
    network = BottleneckResNet(trunk, trunk.feature_info.channels()[0], bottleneck, len(classes))
    crop = CentreCrop(224, share=crop_share, squash=True)
    return ResNetClassifier(network, "resnet", "head", classes, crop)
