"""ResNeXt's parts, under the names that VinVL's checkpoint gives them."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.checkpoint_file import Model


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


def folded(model: Model, kept: nn.Module) -> Model:
    """A copy in which each convolution does the work of the norm after it, but for `kept`.

    ONNX Runtime leaves the exported norms apart, and then fuses no ReLU or sum either.
    """
    skipped = next(name for name, module in model.named_modules() if module is kept)
    model = copy.deepcopy(model)
    for (_, conv), (name, norm) in pairwise(list(model.named_modules())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, FrozenNorm) and name != skipped:
            scale = norm.weight * norm.running_var.rsqrt()
            conv.weight = nn.Parameter(conv.weight * scale[:, None, None, None])
            conv.bias = nn.Parameter(norm.bias - norm.running_mean * scale)
            model.set_submodule(name, nn.Identity())
    return model


def layer(
    depth: int, inputs: int, inner: int, outputs: int, groups: int, stride: int
) -> nn.Sequential:
    rest = (Bottleneck(outputs, inner, outputs, groups, 1) for _ in range(depth - 1))
    return nn.Sequential(Bottleneck(inputs, inner, outputs, groups, stride), *rest)
