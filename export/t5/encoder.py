"""The encoder's graph: a model's inputs in, every decoder layer's cross-attention entries out."""

from typing import Any

import onnx
import torch

from export.t5.front import attach
from export.t5.layers import MASKED, Layers, cacheable
from export.t5.linears import Fp32
from export.t5.nodes import FLOAT, LONG


def encoder_graph(t5: Any, front: onnx.ModelProto, precision: Fp32) -> onnx.ModelProto:
    layers, nodes = Layers(t5, precision, many_tokens=True), precision.nodes
    embeddings, mask, *extra = attach(front, precision)
    bias = _bias(layers, mask)
    if extra:
        bias = nodes("Add", bias, *extra)
    shape = nodes("Concat", nodes("Shape", mask), [-1], axis=0)
    x = nodes("Reshape", embeddings, [-1, t5.config.d_model])
    for block in t5.encoder.block:
        own, norm = block.layer[0].SelfAttention, block.layer[0].layer_norm
        weight = torch.cat([own.q.weight, own.k.weight, own.v.weight])
        fused = nodes("Reshape", layers.linear(x, weight, own.q, norm), shape)
        queries, keys, values = nodes.split(fused, *[layers.width] * 3)
        x = layers.add(x, layers.attend(queries, keys, values, bias), own.o.weight, own.o)
        x = layers.feed_forward(x, block.layer[1])
    norm = t5.encoder.final_layer_norm
    crossing = [block.layer[1].EncDecAttention for block in t5.decoder.block]
    weight = torch.cat([cacheable(attention, norm)[1] for attention in crossing])
    entries = nodes.cast(layers.linear(x, weight, crossing[0].k, norm), FLOAT, precision.stored)
    row = [2 * layers.depth, layers.width]
    entries = nodes("Reshape", entries, nodes("Concat", nodes("Shape", mask), row, axis=0))
    return nodes.finish(
        {
            "keys_values": (entries, ["batch", "length", *row], precision.stored),
            "attended": (mask, ["batch", "length"], LONG),
        }
    )


def _bias(layers: Layers, mask: str) -> str:
    nodes, reach = layers.nodes, layers.t5.config.relative_attention_max_distance
    table = layers.position_bias(layers.t5.encoder, torch.arange(-reach, reach + 1))
    places = nodes("Range", 0, nodes("Gather", nodes("Shape", mask), 1), 1)
    offsets = nodes("Sub", places, nodes("Unsqueeze", places, [1]))
    rows = nodes("Add", nodes("Clip", offsets, -reach, reach), reach)
    bias = nodes("Transpose", nodes("Gather", table, rows), perm=[2, 0, 1])
    hidden = nodes("Where", nodes("Equal", mask, 0), MASKED, 0.0)
    return nodes("Add", bias, nodes("Unsqueeze", hidden, [1, 2]))
