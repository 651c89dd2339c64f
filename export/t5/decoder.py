"""The decoder's graph: one step for any number of tokens, of any number of answers.

`signqa.generating.layout` describes its inputs. Tokens pass the linear layers as one unpadded
list, and are arranged by answer only to attend.
"""

from typing import Any

import onnx
import torch

from export.t5.layers import MASKED, Layers, cacheable
from export.t5.linears import Fp32
from export.t5.nodes import FLOAT, LONG
from signqa.generating.layout import AXES, CHOICES


def decoder_graph(t5: Any, precision: Fp32) -> onnx.ModelProto:
    layers, nodes, stored = (
        Layers(t5, precision, many_tokens=False),
        precision.nodes,
        precision.stored,
    )
    width, depth = layers.width, layers.depth
    nodes.input("cache", ["rows", 2 * depth, width], stored)
    for name, axes in AXES.items():
        nodes.input(name, axes)
    # Views in which a layer's entry is one row. Row -1 stays within the cache's last, blank row.
    pairs, singles = (nodes("Reshape", "cache", [-1, size]) for size in (2 * width, width))
    past, sources = nodes("Mul", "past", depth), nodes("Mul", "sources", 2 * depth)
    own_bias, source_bias = _own_bias(layers), _source_bias(layers)
    x, entries = precision.rows(t5.decoder.embed_tokens.weight, "tokens"), []

    def attend_to_answer(number: int, attention: Any, norm: Any) -> str:
        asking, cached, output = cacheable(attention, norm)
        fused = layers.linear(x, torch.cat([asking, cached]), attention.q, norm)
        queries, fresh = nodes.split(fused, width, 2 * width)
        # Rounded before use, so that it is all one whether a token is new or in the cache.
        entries.append(nodes.cast(fresh, FLOAT, stored))
        older = nodes("Gather", pairs, nodes("Add", past, number))
        seen = nodes("Gather", nodes("Concat", entries[-1], older, axis=0), "seen")
        keys, values = nodes.split(nodes.cast(seen, stored, FLOAT), width, width)
        found = layers.attend(nodes("Gather", queries, "paths"), keys, values, own_bias)
        return layers.add(x, nodes("Gather", found, "path_places"), output, attention.o)

    def attend_to_source(number: int, attention: Any, norm: Any) -> str:
        asking, _, output = cacheable(attention, t5.encoder.final_layer_norm)
        queries = nodes("Gather", layers.linear(x, asking, attention.q, norm), "groups")
        keys, values = (
            nodes.cast(nodes("Gather", singles, nodes("Add", sources, row)), stored, FLOAT)
            for row in (2 * number, 2 * number + 1)
        )
        found = layers.attend(queries, keys, values, source_bias)
        return layers.add(x, nodes("Gather", found, "group_places"), output, attention.o)

    for number, block in enumerate(t5.decoder.block):
        own, crossing, dense = block.layer
        x = attend_to_answer(number, own.SelfAttention, own.layer_norm)
        x = attend_to_source(number, crossing.EncDecAttention, crossing.layer_norm)
        x = layers.feed_forward(x, dense)
    choices = min(CHOICES, t5.lm_head.out_features)
    best, scores = _head(t5, precision, x, choices)
    written = nodes("Reshape", nodes("Concat", *entries, axis=1), [-1, 2 * depth, width])
    return nodes.finish(
        {
            "keys_values": (written, ["tokens", 2 * depth, width], stored),
            "best": (best, ["tokens", choices], LONG),
            "scores": (scores, ["tokens", choices], FLOAT),
        }
    )


def _own_bias(layers: Layers) -> str:
    nodes, reach = layers.nodes, layers.t5.config.relative_attention_max_distance
    table = layers.position_bias(layers.t5.decoder, -torch.arange(reach + 1))
    table = torch.cat([table, torch.full_like(table[:1], MASKED)])  # row -1: a later token
    bias = nodes("Gather", table, nodes("Clip", "distances", -1, reach))
    return nodes("Transpose", bias, perm=[0, 3, 1, 2])


def _source_bias(layers: Layers) -> str:
    nodes = layers.nodes
    hidden = nodes("Unsqueeze", nodes("Where", nodes("Less", "sources", 0), MASKED, 0.0), [1, 2])
    return nodes("Expand", hidden, nodes("Shape", nodes("Unsqueeze", "groups", [1, 3])))


def _head(t5: Any, precision: Fp32, x: str, choices: int) -> tuple[str, str]:
    """The likeliest next tokens and their log probabilities: the logits never leave the graph."""
    nodes, norm, weight = precision.nodes, t5.decoder.final_layer_norm, t5.lm_head.weight
    if t5.config.scale_decoder_outputs:
        weight = weight * t5.config.d_model**-0.5
    logits = precision.bulk_linear(x, weight, t5.lm_head, norm)
    _, best = nodes.several(2, "TopK", logits, [choices])
    scores = nodes("GatherElements", nodes("LogSoftmax", logits), best, axis=1)
    if not precision.rescores:
        return best, scores
    states = nodes("Unsqueeze", precision.normed(x, norm), [2])
    exact = nodes("Squeeze", nodes("MatMul", precision.rows(weight, best), states), [2])
    # The choices share the probability that they had, by their exact logits.
    whole = nodes("ReduceLogSumExp", scores, [1])
    scores = nodes("Add", nodes("LogSoftmax", exact), whole)
    scores, order = nodes.several(2, "TopK", scores, [choices])
    return nodes("GatherElements", best, order, axis=1), scores
