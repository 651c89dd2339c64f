"""ResNeXt's parts, under the names that VinVL's checkpoint gives them."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class FrozenNorm(nn.Module):
    """Batch normalisation by fixed statistics. VinVL's has no epsilon."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.running_var = (nn.Buffer(torch.ones(width)) for _ in range(2))
        self.bias, self.running_mean = (nn.Buffer(torch.zeros(width)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(x, *statistics, self.weight, self.bias, eps=0.0)


class Stem(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False)
        self.bn1 = FrozenNorm(width)

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.max_pool2d(self.bn1(self.conv1(pixels)).relu_(), 3, stride=2, padding=1)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, outputs: int, groups: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, inner, 1, bias=False), FrozenNorm(inner)
        self.conv2 = nn.Conv2d(inner, inner, 3, stride, padding=1, groups=groups, bias=False)
        self.bn2 = FrozenNorm(inner)
        self.conv3, self.bn3 = nn.Conv2d(inner, outputs, 1, bias=False), FrozenNorm(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample.extend([shortcut, FrozenNorm(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(x, self.conv1(x))

    def finish(self, x: Tensor, projected: Tensor) -> Tensor:
        """The block's output, given what its first convolution makes of `x`."""
        inner = self.bn2(self.conv2(self.bn1(projected).relu_())).relu_()
        output: Tensor = self.bn3(self.conv3(inner)).add_(self.downsample(x))
        return output.relu_()


def layer(
    depth: int, inputs: int, inner: int, outputs: int, groups: int, stride: int
) -> nn.Sequential:
    rest = (Bottleneck(outputs, inner, outputs, groups, 1) for _ in range(depth - 1))
    return nn.Sequential(Bottleneck(inputs, inner, outputs, groups, stride), *rest)
