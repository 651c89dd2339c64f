"""What comes before the T5 encoder differs by model, so that part is traced from PyTorch."""

from collections.abc import Mapping

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from export.named_inputs import NamedInputs
from export.onnx_file import trace
from export.t5.linears import Fp32
from export.t5.model import T5Answerer
from export.t5.nodes import FLOAT
from signqa.backends.graph import Array
from signqa.generating.inputs import AXES


def trace_front(model: T5Answerer, batch: Mapping[str, Array]) -> onnx.ModelProto:
    def embed(arrays: Mapping[str, Tensor]) -> list[Tensor]:
        return [part for part in model.embed(**arrays) if part is not None]

    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    axes = {name: {0: "batch", 1: AXES[name]} for name in batch}
    return trace(NamedInputs(model, embed, list(batch)), tensors, axes)


def attach(front: onnx.ModelProto, precision: Fp32) -> list[str]:
    """Starts a graph with the front, and gives its embeddings, its mask and any bias."""
    graph = precision.nodes.graph
    graph.input.extend(front.graph.input)
    weights = {tensor.name: tensor for tensor in front.graph.initializer}
    for node in front.graph.node:
        table = weights.get(node.input[0]) if node.op_type == "Gather" else None
        if table and table.data_type == FLOAT and not any(x.i for x in node.attribute):
            rows = precision.rows(torch.tensor(numpy_helper.to_array(table)), node.input[1])
            graph.node.append(onnx.helper.make_node("Identity", [rows], node.output))
        else:
            graph.node.append(node)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(tensor for name, tensor in weights.items() if name in used)
    return [port.name for port in front.graph.output]
