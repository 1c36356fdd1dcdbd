"""The classifier of SHOT and pSTarC: a ResNet, a bottleneck, and a weight-normalised head."""

from collections import OrderedDict

from torch import Tensor, nn


class BottleneckResNet(nn.Module):
    def __init__(self, trunk: nn.Module, channels: int, width: int, classes: int) -> None:
        super().__init__()
        self.trunk = trunk
        layers = OrderedDict(linear=nn.Linear(channels, width), norm=nn.BatchNorm1d(width))
        self.bottleneck = nn.Sequential(layers)
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(width, classes))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.bottleneck(self.trunk(pixels)[-1].mean((2, 3))))
