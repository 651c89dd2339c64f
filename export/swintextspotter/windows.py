"""Attention within windows of 7 by 7 cells, for the backbone and for the recogniser."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.swintextspotter.layers import attend, project
from export.swintextspotter.sizes import WORD_BINS

WINDOW = 7
AREA = WINDOW**2
MASKED = -100.0
_SIDE = WORD_BINS // WINDOW  # windows along a word
_NEAR = 3  # pooled windows along what a focal window sees


def _offsets(side: int, like: Tensor) -> Tensor:
    """For each cell of a window and each of a square of that side, its row in a bias table."""
    along = torch.arange(WINDOW)[:, None] - torch.arange(side) + side - 1
    rows = along[:, None, :, None] * (WINDOW + side - 1) + along[:, None]
    return rows.reshape(AREA, side**2).to(like.device)


class WindowAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.relative_position_bias_table = nn.Parameter(torch.zeros((2 * WINDOW - 1) ** 2, heads))
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, windows: Tensor, *masks: Tensor) -> Tensor:
        """(windows, cells, width), before `proj`."""
        query, key, value = (self.part(windows, part) for part in range(3))
        return attend(query, key, value, self.heads, self.bias(), *masks)

    def part(self, x: Tensor, part: int) -> Tensor:
        return project(x, self.qkv.weight, self.qkv.bias, part)

    def bias(self) -> Tensor:
        table = self.relative_position_bias_table
        return table[_offsets(WINDOW, table)].permute(2, 0, 1)


class FocalAttention(WindowAttention):
    """A window also attends to a summary of itself and of each window around it."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        table = torch.zeros(heads, (WINDOW + _NEAR - 1) ** 2)
        self.relative_position_bias_table_to_windows = nn.ParameterList([table])

    def forward(self, windows: Tensor, *summaries: Tensor) -> Tensor:
        """(words, windows, cells, width), and (words, windows, width)."""
        along = torch.arange(_SIDE)[:, None] + torch.arange(_NEAR) - _NEAR // 2
        inside = (along >= 0) & (along < _SIDE)
        inside = (inside[:, None, :, None] & inside[:, None]).reshape(_SIDE**2, -1)
        near = (along[:, None, :, None] * _SIDE + along[:, None]).reshape(_SIDE**2, -1)
        near, inside = (near * inside).to(windows.device), inside.to(windows)

        def with_summaries(part: int) -> Tensor:
            around = self.part(summaries[0], part)[:, near] * inside[..., None]
            return torch.cat([self.part(windows, part), around], 2).flatten(0, 1)

        table = self.relative_position_bias_table_to_windows[0]
        bias = torch.cat([self.bias(), table[:, _offsets(_NEAR, table)]], 2)
        bias = bias + functional.pad((1 - inside) * MASKED, (AREA, 0))[:, None, None]
        query = self.part(windows, 0).flatten(0, 1)
        biases = bias.repeat(windows.shape[0], 1, 1, 1)
        return attend(query, with_summaries(1), with_summaries(2), self.heads, biases).view_as(
            windows
        )


class Block(nn.Module):
    def __init__(self, width: int, attention: WindowAttention) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = attention
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(OrderedDict(fc1=widen, gelu=nn.GELU(), fc2=narrow))

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.attn.proj(attended)
        return torch.add(x, self.mlp(self.norm2(x)))


class FocalBlock(Block):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, FocalAttention(width, heads))
        self.pool_layers = nn.ModuleList([nn.Linear(AREA, 1)])

    def forward(self, windows: Tensor) -> Tensor:
        normal = self.norm1(windows)
        weight, bias = self.pool_layers[0].parameters()
        return self.finish(windows, self.attn(normal, (weight @ normal)[:, :, 0] + bias))


class FocalBlocks(nn.Sequential):
    """On maps of words. The windows never shift, so they are cut out once."""

    def forward(self, maps: Tensor) -> Tensor:
        width = maps.shape[1]
        x = maps.permute(0, 2, 3, 1).reshape(-1, _SIDE, WINDOW, _SIDE, WINDOW, width)
        x = x.transpose(2, 3).reshape(-1, _SIDE**2, AREA, width)
        for block in self:
            x = block(x)
        x = x.reshape(-1, _SIDE, _SIDE, WINDOW, WINDOW, width).transpose(2, 3)
        return x.reshape(-1, WORD_BINS, WORD_BINS, width).permute(0, 3, 1, 2)
