"""8-bit stand-ins for PyTorch layers, for export only.

ONNX Runtime's dynamic quantisation scales a whole batch together, so that an answer would
depend on its batch mates. `MatMulNBits` scales each row of its input alone.
"""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

_BLOCK = 128
_ZERO = 128
_INT8_COMPUTE = 4


class _Packed(nn.Module):
    packed: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        blocks = weight.detach().unflatten(1, (-1, _BLOCK))
        scales = blocks.abs().amax(2).clamp(min=1e-12) / 127
        packed = (blocks / scales[..., None]).round() + _ZERO
        self.register_buffer("packed", packed.to(torch.uint8))
        self.register_buffer("scales", scales)


def _unpack(packed: Tensor, scales: Tensor) -> Tensor:
    return ((packed.float() - _ZERO) * scales[..., None]).flatten(-2)


class _PackedEmbedding(_Packed):
    def forward(self, ids: Tensor) -> Tensor:
        return _unpack(self.packed[ids], self.scales[ids])


class _PackedLinear(_Packed):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.weight)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        outputs, blocks, _ = self.packed.shape
        sizes = {"K": blocks * _BLOCK, "N": outputs, "block_size": _BLOCK}
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            (x, self.packed, self.scales),
            {**sizes, "bits": 8, "accuracy_level": _INT8_COMPUTE},
            dtype=x.dtype,
            shape=(*x.shape[:-1], outputs),
            version=1,
        )
        return product + self.bias


def quantised(model: nn.Module) -> nn.Module:
    """A copy whose large linear layers and embeddings are 8-bit."""
    model = copy.deepcopy(model)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= _BLOCK:
            model.set_submodule(name, _PackedLinear(layer))
        elif isinstance(layer, nn.Embedding):
            model.set_submodule(name, _PackedEmbedding(layer.weight))
    return model


def dequantised(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A `quantised` model's weights under their first names, in floating point."""
    layers = [name.removesuffix(".packed") for name in weights if name.endswith(".packed")]
    return dict(weights) | {
        f"{layer}.weight": _unpack(weights[f"{layer}.packed"], weights[f"{layer}.scales"])
        for layer in layers
    }
