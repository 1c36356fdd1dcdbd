"""The two CIFAR networks of RobustBench's corruption benchmarks, with its weight names.

WRN-28-10 (Zagoruyko and Komodakis, 2016) and ResNeXt-29 (Xie et al., 2017).
"""

from collections import OrderedDict

from torch import Tensor, nn

STRIDES = (1, 2, 2)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), _conv(inputs, outputs, 3, stride)
        self.bn2, self.conv2 = nn.BatchNorm2d(outputs), _conv(outputs, outputs, 3)
        self.convShortcut = _conv(inputs, outputs, 1, stride) if inputs != outputs else None

    def forward(self, inputs: Tensor) -> Tensor:
        active = self.bn1(inputs).relu_()
        skip = inputs if self.convShortcut is None else self.convShortcut(active)
        return skip + self.conv2(self.bn2(self.conv1(active)).relu_())


class GroupedBlock(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv_reduce, self.bn_reduce = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv_conv, self.bn = _conv(width, width, 3, stride, groups=4), nn.BatchNorm2d(width)
        self.conv_expand, self.bn_expand = _conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.extend([_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)])

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.bn_reduce(self.conv_reduce(inputs)).relu_()
        x = self.bn(self.conv_conv(x)).relu_()
        return (self.downsample(inputs) + self.bn_expand(self.conv_expand(x))).relu_()


def _pooled(layers: dict[str, nn.Module], **head: nn.Module) -> nn.Sequential:
    pooling = {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten()}
    return nn.Sequential(OrderedDict(layers | pooling | head))


def wide_resnet(classes: int) -> nn.Sequential:
    layers: dict[str, nn.Module] = {"conv1": _conv(3, channels := 16, 3)}
    for stage, stride in enumerate(STRIDES):
        width = 160 * 2**stage
        blocks = [WideBlock(channels, width, stride)]
        blocks += [WideBlock(width, width, 1) for _ in range(3)]
        layers[f"block{stage + 1}"] = nn.Sequential(OrderedDict(layer=nn.Sequential(*blocks)))
        channels = width
    layers |= {"bn1": nn.BatchNorm2d(channels), "relu": nn.ReLU(inplace=True)}
    return _pooled(layers, fc=nn.Linear(channels, classes))


def resnext(classes: int) -> nn.Sequential:
    layers: dict[str, nn.Module] = {"conv_1_3x3": _conv(3, channels := 64, 3)}
    layers |= {"bn_1": nn.BatchNorm2d(channels), "relu": nn.ReLU(inplace=True)}
    for stage, stride in enumerate(STRIDES):
        width, outputs = 128 * 2**stage, 256 * 2**stage
        first = GroupedBlock(channels, width, outputs, stride)
        others = (GroupedBlock(outputs, width, outputs, 1) for _ in range(2))
        layers[f"stage_{stage + 1}"], channels = nn.Sequential(first, *others), outputs
    return _pooled(layers, classifier=nn.Linear(channels, classes))
