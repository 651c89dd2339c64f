"""Pieces that several parts of the network share. Attribute names are the checkpoint's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.swintextspotter.sizes import HEADS, Sizes


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, *biases: Tensor) -> Tensor:
    """Inputs are (groups, tokens, width). Each bias adds to (groups, heads, queries, keys)."""
    query, key, value = (
        torch.unflatten(x, 2, (heads, -1)).transpose(1, 2) for x in (query, key, value)
    )
    logits = (query @ key.transpose(2, 3)) * query.shape[3] ** -0.5
    for bias in biases:
        logits = logits + bias
    return torch.matmul(logits.softmax(3), value).transpose(1, 2).flatten(2)


def project(x: Tensor, weight: Tensor, bias: Tensor, part: int, parts: int = 3) -> Tensor:
    """One part of a packed layer, such as its keys. Splitting the output would copy it."""
    width = len(bias) // parts
    own = slice(part * width, (part + 1) * width)
    return functional.linear(x, weight[own], bias[own])


def conv_norm_relu(width: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(width, width, 3, stride, dilation, dilation)
    return [conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = nn.Parameter(torch.zeros(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        query, key, value = (
            project(own, self.in_proj_weight, self.in_proj_bias, part)
            for part, own in enumerate((x, context, context))
        )
        mixed: Tensor = self.out_proj(attend(query, key, value, self.heads))
        return mixed


class DynamicConv(nn.Module):
    """Passes each box's cells through two layers whose weights its proposal generates."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.dynamic_layer = nn.Linear(sizes.width, 2 * sizes.width * sizes.dynamic)
        self.norm1, self.norm2 = nn.LayerNorm(sizes.dynamic), nn.LayerNorm(sizes.width)

    def forward(self, proposals: Tensor, cells: Tensor) -> Tensor:
        layer = self.dynamic_layer
        narrow, widen = (project(proposals, layer.weight, layer.bias, part, 2) for part in (0, 1))
        width = cells.shape[2]
        cells = functional.elu(self.norm1(cells @ torch.unflatten(narrow, 1, (width, -1))))
        return functional.elu(self.norm2(cells @ torch.unflatten(widen, 1, (-1, width))))


class Interaction(nn.Module):
    """Attention among proposals, a dynamic convolution, and a feed-forward layer."""

    def __init__(self, sizes: Sizes, convolution: DynamicConv) -> None:
        super().__init__()
        self.self_attn = Attention(sizes.width, HEADS)
        self.inst_interact = convolution
        self.linear1 = nn.Linear(sizes.width, sizes.feed_forward)
        self.linear2 = nn.Linear(sizes.feed_forward, sizes.width)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(sizes.width) for _ in range(3))

    def among(self, proposals: Tensor, context: Tensor) -> Tensor:
        mixed: Tensor = self.norm1(proposals + self.self_attn(proposals[None], context[None])[0])
        return mixed

    def refine(self, x: Tensor, proposals: Tensor, cells: Tensor) -> Tensor:
        x = self.norm2(x + self.inst_interact(proposals, cells))
        refined: Tensor = self.norm3(x + self.linear2(functional.elu(self.linear1(x))))
        return refined
