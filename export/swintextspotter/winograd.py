"""Winograd's F(4x4, 3x3) convolution, which needs a quarter of the multiplications.

Each tile of 6 by 6 cells and each kernel is transformed, so that the tile's 4 by 4 outputs follow
from 36 products, not 144. ONNX Runtime has no such convolution for x86 processors.
"""

import copy
import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from export.checkpoint_file import Model

_TILE, _TAPS = 4, 6  # outputs and inputs along a tile's side
_POINTS = 0, 0.625, -0.625, 1.5, -1.5  # and infinity; these round less than 0, ±1 and ±2
_MIN_WIDTH = 128  # with few channels, moving the tiles costs more than the products


def _evaluating(terms: int) -> Tensor:
    """From a polynomial's coefficients to its values at the points."""
    powers = torch.vander(torch.tensor(_POINTS).double(), terms, increasing=True)
    return torch.cat([powers, torch.eye(terms)[-1:]])


class WinogradConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert conv.bias is not None
        self.weight, self.bias, self.dilation = conv.weight, conv.bias, conv.dilation[0]
        sides = _evaluating(3), _evaluating(_TAPS).inverse().T, _evaluating(_TILE).T
        self.of_kernel, self.of_tile, self.to_outputs = (
            nn.Buffer(torch.kron(side.contiguous(), side.contiguous()).float()) for side in sides
        )

    def forward(self, maps: Tensor) -> Tensor:
        outputs, inputs = self.weight.shape[:2]
        # Done once, when the graph loads, so that the file holds only the small kernels.
        kernels = self.of_kernel @ self.weight.permute(2, 3, 1, 0).reshape(9, -1)
        margins = self.dilation, (_TAPS - 1) * self.dilation
        padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, *margins, *margins))
        cells, places = self._tiling(maps, padded)
        tiles = self.of_tile @ functional.embedding(cells, padded.flatten(0, 2)).view(_TAPS**2, -1)
        products = tiles.view(_TAPS**2, -1, inputs) @ kernels.view(_TAPS**2, inputs, outputs)
        found = (self.to_outputs @ products.flatten(1)).view(-1, outputs)
        return (functional.embedding(places, found) + self.bias).permute(0, 3, 1, 2)

    def _tiling(self, maps: Tensor, padded: Tensor) -> tuple[Tensor, Tensor]:
        """Which padded cell each tap of each tile reads, and where each output then lies."""
        (count, _, height, width), step = maps.shape, self.dilation
        # Dilated tiles interlace, so each block of `_TILE * step` cells starts `step` tiles.
        taps = torch.arange(_TAPS * step).view(_TAPS, 1, step)
        rows, columns = (taps + torch.arange(0, n, _TILE * step)[:, None] for n in (height, width))
        down, across = rows.shape[1], columns.shape[1]
        owners = torch.arange(count).view(-1, 1, 1)
        starts = (owners * padded.shape[1] + rows.view(_TAPS, 1, 1, -1, 1)) * padded.shape[2]
        cells = starts + columns.view(_TAPS, 1, 1, -1)
        shape = _TILE, _TILE, count, down, step, across, step
        places = torch.arange(math.prod(shape)).view(shape).permute(2, 3, 0, 4, 5, 1, 6)
        return cells, places.flatten(4).flatten(1, 3).narrow(1, 0, height).narrow(2, 0, width)


def with_winograd(model: Model) -> Model:
    """A copy whose wide 3x3 convolutions are Winograd's, and do the work of their norms."""
    model = copy.deepcopy(model, {id(weights): weights for weights in model.parameters()})
    for (name, conv), (next_name, norm) in pairwise([*model.named_modules(), ("", model)]):
        if isinstance(conv, nn.Conv2d) and _suits(conv):
            if isinstance(norm, nn.BatchNorm2d):
                conv = fuse_conv_bn_eval(conv, norm)
                model.set_submodule(next_name, nn.Identity())
            model.set_submodule(name, WinogradConv(conv))
    return model


def _suits(conv: nn.Conv2d) -> bool:
    return conv.kernel_size == (3, 3) and conv.stride == (1, 1) and conv.in_channels >= _MIN_WIDTH
