"""Dilated Residual Networks for segmentation (Yu, Koltun and Funkhouser, 2017).

https://arxiv.org/abs/1705.09914. The C and D variants have the weight names of the authors'
segmentation checkpoints: `base.N`, `seg` and `up`. A is a ResNet dilated to stride 8.
"""

from typing import Literal

import torch
from torch import Tensor, nn

Variant = Literal["c_26", "d_22", "d_38", "d_54", "d_105"]
# Whether the blocks are bottlenecks, and how many of them levels 3 to 6 have.
VARIANTS = {
    "c_26": (False, (2, 2, 2, 2)),
    "d_22": (False, (2, 2, 2, 2)),
    "d_38": (False, (3, 4, 6, 3)),
    "d_54": (True, (3, 4, 6, 3)),
    "d_105": (True, (3, 4, 23, 3)),
}
# Width, stride and dilation of levels 1 to 8.
LEVELS = (
    *((16, 1, 1), (32, 2, 1), (64, 2, 1), (128, 2, 1)),
    *((256, 1, 2), (512, 1, 4), (512, 1, 2), (512, 1, 1)),
)


def _unit(inputs: int, outputs: int, kernel: int, stride: int, dilation: int) -> nn.Sequential:
    dilation = dilation if kernel > 1 else 1
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Block(nn.Module):
    """ResNet's basic or bottleneck block, with every 3x3 convolution dilated."""

    def __init__(
        self, inputs: int, width: int, stride: int, dilation: int, bottleneck: bool, skip: bool
    ) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.depth, self.skip = len(shapes), skip
        for number, shape in enumerate(shapes, start=1):
            conv, norm, _ = _unit(*shape, dilation)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
        reshapes = skip and (stride != 1 or inputs != self.outputs)
        self.downsample = _unit(inputs, self.outputs, 1, stride, 1)[:2] if reshapes else None

    def forward(self, inputs: Tensor) -> Tensor:
        x = inputs
        for number in range(1, self.depth + 1):
            x = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(x))
            if number == self.depth and self.skip:
                x = x + (inputs if self.downsample is None else self.downsample(inputs))
            x = x.relu_()
        return x


def drn_base(variant: Variant) -> nn.Sequential:
    bottleneck, counts = VARIANTS[variant]
    is_c = variant.startswith("c")
    stem, channels = _unit(3, 16, 7, 1, 1), 16
    layers = list(stem) if is_c else [stem]
    for level, (width, stride, dilation) in enumerate(LEVELS, start=1):
        is_middle = 3 <= level <= 6
        if not (is_middle or is_c):
            layers.append(_unit(channels, width, 3, stride, dilation))
            channels = width
            continue
        blocks = nn.Sequential()
        for _ in range(counts[level - 3] if is_middle else 1):
            block = Block(channels, width, stride, dilation, bottleneck and is_middle, level < 7)
            blocks.append(block)
            channels, stride = block.outputs, 1
        layers.append(blocks)
    return nn.Sequential(*layers)


class DRN(nn.Module):
    """Gives log-probabilities for every pixel of an image whose sides are multiples of 8."""

    def __init__(self, base: nn.Module, channels: int, classes: int) -> None:
        super().__init__()
        self.base = base
        self.seg = nn.Conv2d(channels, classes, 1)
        self.up = nn.ConvTranspose2d(classes, classes, 16, 8, 4, groups=classes, bias=False)
        ramp = 1 - (torch.arange(16) / 8 - 15 / 16).abs()
        self.up.weight.requires_grad_(False).copy_(ramp.outer(ramp))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.up(self.seg(self.base(pixels))).log_softmax(1)
