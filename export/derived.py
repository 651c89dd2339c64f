"""Small graphs for a GPU that read their weights from a bundle's own graph.

A bundle then holds its weights once, and keeps its fingerprint.
"""

from collections.abc import Mapping, Sequence

import onnx
from onnx import TensorProto, helper

from export.fp16 import prune
from export.onnx_file import fp16_graph
from signqa.backends.graph import Array
from signqa.bundle import GRAPH

_LINK_FROM = 256  # bytes


def derived_graphs(
    graph: bytes, items: Sequence[Mapping[str, Array]], tolerance: float
) -> dict[str, bytes]:
    """An fp32 graph if this one is 8-bit, and an fp16 one if it passes its check on `items`."""
    proto, graphs = onnx.load_from_string(graph), {}
    if _widen(proto.graph):
        graphs["model.fp32.onnx"] = proto.SerializeToString()
    feeds = [{name: array[None] for name, array in item.items()} for item in items]
    if half := fp16_graph(proto, feeds, tolerance):
        graphs["model.fp16.onnx"] = half
    return {name: _linked(own, graph) for name, own in graphs.items()}


def _widen(graph: onnx.GraphProto) -> bool:
    """Undoes `export.quantise`'s products, which CUDA cannot run. The weights widen on loading."""
    makers = {name: node for node in graph.node for name in node.output}
    nodes, products = [], set()
    for node in graph.node:
        if node.op_type == "MatMulIntegerToFloat":
            packed, columns, _, scales = node.input[:4]
            scaled, [product] = makers[makers[packed].input[0]], node.output
            whole, weight = f"{product}:whole", f"{product}:weight"
            nodes += [
                helper.make_node("Cast", [columns], [whole], to=TensorProto.FLOAT),
                helper.make_node("Mul", [whole, scales], [weight]),
                helper.make_node("MatMul", [scaled.input[0], weight], [product]),
            ]
            products.add(product)
        elif node.op_type == "Mul" and node.input[0] in products:  # by the row's scale
            nodes.append(helper.make_node("Identity", node.input[:1], node.output))
        else:
            nodes.append(node)
    prune(graph, nodes, list(graph.initializer))
    return bool(products)


def _linked(graph: bytes, base: bytes) -> bytes:
    """Points each weight that `base` holds at its place in that file."""
    proto = onnx.load_from_string(graph)
    for tensor in proto.graph.initializer:
        data = tensor.raw_data
        if len(data) >= _LINK_FROM and (offset := base.find(data)) >= 0:
            onnx.external_data_helper.set_external_data(tensor, GRAPH, offset, len(data))
            tensor.ClearField("raw_data")
    return bytes(proto.SerializeToString())
