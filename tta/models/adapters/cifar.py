"""The two CIFAR classifiers of RobustBench's corruption benchmarks."""

from collections.abc import Sequence

from torch import Tensor, nn

from tta.data.images import CentreCrop
from tta.models.adapters.classifier import Classifier
from tta.models.capabilities import ReadsForeignWeights
from tta.models.io.key_mapping import renamed
from tta.models.nets import cifar


class CifarClassifier(Classifier, ReadsForeignWeights):
    def __init__(
        self, network: nn.Module, head: str, classes: Sequence[str], mean: float, std: float
    ) -> None:
        super().__init__(network, "cifar", head, classes, CentreCrop(32), [mean] * 3, [std] * 3)

    def convert_state_dict(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return renamed(weights, {"^(mu|sigma)$": None})  # Constants that only some files hold.


def wide_resnet(classes: Sequence[str], initialise: bool) -> Classifier:
    return CifarClassifier(cifar.wide_resnet(len(classes)), "fc", classes, mean=0.0, std=1.0)


def resnext(classes: Sequence[str], initialise: bool) -> Classifier:
    return CifarClassifier(cifar.resnext(len(classes)), "classifier", classes, mean=0.5, std=0.5)
