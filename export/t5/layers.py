"""The parts that the encoder's and the decoder's graphs share."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from export.t5.linears import Fp32
from signqa.errors import SignqaError

MASKED = -1e30
_HALF_LIMIT = 60_000
_ACTIVATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "relu": ("Relu", {}),
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
}


class Layers:
    """`x` is always the residual stream: float32 in any precision, and one row a token."""

    def __init__(self, t5: Any, precision: Fp32, many_tokens: bool) -> None:
        self.t5, self.nodes, self._precision = t5, precision.nodes, precision
        # For the layers that follow a norm.
        self.linear = precision.bulk_linear if many_tokens else precision.linear
        self.heads = t5.config.num_heads
        self.width = self.heads * t5.config.d_kv
        self.depth = len(t5.decoder.block)
        if (name := t5.config.dense_act_fn) not in _ACTIVATIONS:
            raise SignqaError(f"cannot export a T5 whose activation is {name}")
        self._activation = _ACTIVATIONS[name]

    def attend(self, queries: str, keys: str, values: str, bias: str) -> str:
        heads = {"q_num_heads": self.heads, "kv_num_heads": self.heads}
        found = self.nodes("Attention", queries, keys, values, bias, scale=1.0, **heads)
        return self.nodes("Reshape", found, [-1, self.width])

    def add(self, x: str, found: str, weight: Tensor, layer: Any) -> str:
        return self.nodes("Add", x, self._precision.linear(found, weight, layer))

    def feed_forward(self, x: str, layer: Any) -> str:
        dense, (operator, attributes) = layer.DenseReluDense, self._activation
        if self.t5.config.is_gated_act:
            weight, size = torch.cat([dense.wi_0.weight, dense.wi_1.weight]), dense.wo.in_features
            both = self.linear(x, weight, dense.wi_0, layer.layer_norm)
            gate, hidden = self.nodes.split(both, size, size)
            hidden = self.nodes("Mul", self.nodes(operator, gate, **attributes), hidden)
        else:
            hidden = self.linear(x, dense.wi.weight, dense.wi, layer.layer_norm)
            hidden = self.nodes(operator, hidden, **attributes)
        return self.add(x, hidden, dense.wo.weight, dense.wo)

    def position_bias(self, stack: Any, offsets: Tensor) -> Tensor:
        """For each offset of a key from its query, every head's bias."""
        attention, config = stack.block[0].layer[0].SelfAttention, self.t5.config
        bucket: Callable[..., Tensor] = attention._relative_position_bucket
        sizes = config.relative_attention_num_buckets, config.relative_attention_max_distance
        table: Tensor = attention.relative_attention_bias.weight
        return table[bucket(offsets, stack is self.t5.encoder, *sizes)]


def cacheable(attention: Any, norm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The weights of the queries, of the keys with the values, and of the output.

    Keys and values that could pass float16's range are scaled down, and their partners up.
    `norm` comes before the keys and values, and so limits them.
    """

    def excess(layer: Any) -> float:
        bound = float((layer.weight * norm.weight).norm(dim=1).max()) * len(norm.weight) ** 0.5
        return 2.0 ** math.ceil(math.log2(max(bound / _HALF_LIMIT, 1)))

    keys, values = excess(attention.k), excess(attention.v)
    cached = torch.cat([attention.k.weight / keys, attention.v.weight / values])
    return attention.q.weight * keys, cached, attention.o.weight * values
