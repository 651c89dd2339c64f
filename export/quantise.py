"""8-bit stand-ins for PyTorch layers, for export only.

ONNX Runtime's dynamic quantisation scales a whole batch together, so that an answer would
depend on its batch mates. Here each position is scaled alone.
"""

import copy
from collections.abc import Mapping
from typing import TypeGuard

import torch
from torch import Tensor, nn

_MIN_SIDE = 128
# Processors without VNNI add pairs of products in 16 bits, which larger weights would overflow.
LINEAR_LEVELS = 64


def is_large_linear(layer: nn.Module) -> TypeGuard[nn.Linear]:
    """Only these linear layers are stored in 8 bits."""
    return isinstance(layer, nn.Linear) and min(layer.weight.shape) >= _MIN_SIDE


def pack(weight: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Whole numbers, and a scale for each row."""
    scales = weight.detach().abs().amax(1).clamp(min=1e-12) / levels
    return (weight.detach() / scales[:, None]).round().to(torch.int8), scales


class _PackedEmbedding(nn.Module):
    def __init__(self, layer: nn.Embedding) -> None:
        super().__init__()
        self.rows, self.scales = map(nn.Buffer, pack(layer.weight, 127))

    def forward(self, ids: Tensor) -> Tensor:
        return self.rows[ids].float() * self.scales[ids][..., None]


class _PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        rows, scales = pack(layer.weight, LINEAR_LEVELS)
        self.columns, self.scales = nn.Buffer(rows.T.contiguous()), nn.Buffer(scales)
        self.step = nn.Buffer(torch.tensor(1 / 127))
        self.zero = nn.Buffer(torch.tensor(128, dtype=torch.uint8))
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        largest = x.abs().amax(-1, keepdim=True).clamp(min=1e-12)
        packed = torch.onnx.ops.symbolic(
            "QuantizeLinear", (x / largest, self.step, self.zero), dtype=torch.uint8, shape=x.shape
        )
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (packed, self.columns, self.step, self.scales, self.zero),
            dtype=x.dtype,
            shape=(*x.shape[:-1], len(self.scales)),
            version=1,
        )
        return product * largest + self.bias


def quantised(model: nn.Module) -> nn.Module:
    """A copy whose large linear layers and embeddings are 8-bit."""
    model = copy.deepcopy(model)
    for name, layer in list(model.named_modules()):
        if is_large_linear(layer):
            model.set_submodule(name, _PackedLinear(layer))
        elif isinstance(layer, nn.Embedding):
            model.set_submodule(name, _PackedEmbedding(layer))
    return model


def dequantised(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A `quantised` model's weights under their first names, in floating point."""
    restored = dict(weights)
    for name, packed in weights.items():
        layer, _, part = name.rpartition(".")
        if part in ("rows", "columns"):
            rows = packed if part == "rows" else packed.T
            restored[f"{layer}.weight"] = rows * weights[f"{layer}.scales"][:, None]
    return restored
