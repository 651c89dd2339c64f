"""A T5's linear layers in each precision. All take and give float32, one row a token."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from export.t5.nodes import FLOAT, HALF, Nodes

_TINY = 1e-20
_BLOCK = 32  # channels that are mixed before rounding
# For each linear layer, the mean square of each input channel.
Loudness = Mapping[nn.Module, Tensor]


class Fp32:
    stored: int = FLOAT  # the type of embeddings and of cached keys and values
    rescores = False  # whether the likeliest tokens should be scored again, more exactly

    def __init__(self, nodes: Nodes, loudness: Loudness) -> None:
        self.nodes, self.loudness = nodes, loudness

    def linear(self, x: str, weight: Tensor, layer: nn.Module, norm: Any = None) -> str:
        """Applies `norm` and then `weight`, which has a row per output and `layer`'s input."""
        return self.nodes("MatMul", self.normed(x, norm) if norm else x, weight.T)

    def bulk_linear(self, x: str, weight: Tensor, layer: nn.Module, norm: Any = None) -> str:
        """`linear`, where there is much arithmetic and rounding matters least."""
        return self.linear(x, weight, layer, norm)

    def normed(self, x: str, norm: Any, gains: Tensor | None = None) -> str:
        gains = norm.weight if gains is None else gains
        return self.nodes("RMSNormalization", x, gains, epsilon=norm.variance_epsilon)

    def rows(self, table: Tensor, ids: str) -> str:
        nodes = self.nodes
        if self.stored == FLOAT:
            return nodes("Gather", table, ids)
        largest = table.abs().max().clamp(min=_TINY)
        found = nodes("Gather", (table / largest).half(), ids)
        return nodes("Mul", nodes.cast(found, HALF, FLOAT), largest)

    def _largest(self, x: str) -> str:
        """Of each row alone, so that a token never depends on the others in its batch."""
        nodes = self.nodes
        return nodes("Max", nodes("ReduceMax", nodes("Abs", x), [-1]), _TINY)


class Fp16(Fp32):
    """Cannot overflow: weights and inputs are scaled so that a product is at most the width."""

    stored = HALF

    def linear(self, x: str, weight: Tensor, layer: nn.Module, norm: Any = None) -> str:
        nodes, largest = self.nodes, None
        if norm:
            x, weight = self.normed(x, norm, torch.ones_like(norm.weight)), weight * norm.weight
        else:
            x = nodes("Div", x, largest := self._largest(x))
        columns, scales = _unit_columns(weight)
        product = nodes("MatMul", nodes.cast(x, FLOAT, HALF), columns.half())
        product = nodes("Mul", nodes.cast(product, HALF, FLOAT), scales)
        return nodes("Mul", product, largest) if largest else product


class Int8(Fp32):
    """A few of T5's channels are far louder than the rest, which plain rounding would erase.

    Two changes that cancel out in the product prevent that. Each channel's size is shared
    between the input and the weights, and blocks of channels are mixed by a rotation.
    """

    stored = HALF
    rescores = True

    def linear(self, x: str, weight: Tensor, layer: nn.Module, norm: Any = None) -> str:
        x, weight = self._evened(x, weight, layer, norm)
        outputs, width = weight.shape
        if width % _BLOCK:
            return self._by_rows(x, weight)
        # A scale for each block of each row errs half as much, and takes twice as long.
        columns, scales = _unit_columns(weight.view(-1, _BLOCK))
        return self.nodes(
            "com.microsoft::MatMulNBits",
            x,
            (columns.T * 127 + 128).round().byte().view(outputs, -1, _BLOCK),
            scales.view(outputs, -1) / 127,
            K=width,
            N=outputs,
            bits=8,
            block_size=_BLOCK,
            accuracy_level=4,
        )

    def bulk_linear(self, x: str, weight: Tensor, layer: nn.Module, norm: Any = None) -> str:
        return self._by_rows(*self._evened(x, weight, layer, norm))

    def _evened(self, x: str, weight: Tensor, layer: nn.Module, norm: Any) -> tuple[str, Tensor]:
        nodes, width = self.nodes, weight.shape[1]
        shares = _shares(self.loudness[layer], weight, 0.02 if norm else 0.5)
        x = self.normed(x, norm, norm.weight / shares) if norm else nodes("Mul", x, 1 / shares)
        rotation = _hadamard(block := math.gcd(width, _BLOCK))
        x = nodes("MatMul", nodes("Reshape", x, [-1, block]), rotation)
        weight = ((weight * shares).view(-1, block) @ rotation).view_as(weight)
        return nodes("Reshape", x, [-1, width]), weight

    def _by_rows(self, x: str, weight: Tensor) -> str:
        nodes, (columns, scales) = self.nodes, _unit_columns(weight)
        largest, step, zero = self._largest(x), 1 / 127, np.uint8(128)
        product = nodes(
            "com.microsoft::MatMulIntegerToFloat",
            nodes("QuantizeLinear", nodes("Div", x, largest), step, zero),
            (columns * 127).round().to(torch.int8),
            step,
            scales / 127,
            zero,
        )
        return nodes("Mul", product, largest)


PRECISIONS: dict[str, type[Fp32]] = {"fp32": Fp32, "int8": Int8, "fp16": Fp16}


@contextmanager
def listening(model: nn.Module) -> Iterator[Loudness]:
    """Gathers the loudness while the model runs. Each token counts the same."""
    loudness: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        squares = _unit_rows(inputs[0].flatten(0, -2)).square().sum(0)
        loudness[layer] = squares + loudness.get(layer, 0)

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        yield loudness


def _shares(loudness: Tensor, weight: Tensor, floor: float) -> Tensor:
    """What to divide each input channel by. The floor allows for channels not yet heard."""
    inputs, weights = loudness.sqrt(), _unit_rows(weight).square().mean(0).sqrt()
    inputs = inputs + floor * inputs.median() + 1e-3 * inputs.mean() + _TINY
    shares = (inputs / (weights + 0.02 * weights.mean() + _TINY)).sqrt()
    return shares / shares.median()


def _unit_rows(matrix: Tensor) -> Tensor:
    return nn.functional.normalize(matrix, dim=1)


def _unit_columns(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The transpose with each column's largest entry made 1, and the scales that undo that."""
    scales = weight.abs().amax(1).clamp(min=_TINY)
    return (weight / scales[:, None]).T, scales


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]) / 2**0.5, matrix)
    return matrix
