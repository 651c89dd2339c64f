"""What comes before the T5 encoder differs by model, so that part is traced from PyTorch."""

from collections.abc import Mapping
from inspect import Parameter, Signature
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from export.onnx_file import to_onnx
from export.t5.linears import Fp32
from export.t5.model import T5Answerer
from export.t5.nodes import FLOAT
from signqa.generating.inputs import AXES
from signqa.graph import Array


class _Front(nn.Module):
    def __init__(self, model: T5Answerer, names: list[str]) -> None:
        super().__init__()
        self.model = model

        def forward(*arrays: Tensor) -> tuple[Tensor, ...]:
            embedded = self.model.embed(**dict(zip(names, arrays, strict=True)))
            return tuple(part for part in embedded if part is not None)

        # The exporter matches axes to named arguments.
        named: Any = forward
        named.__signature__ = Signature([Parameter(x, Parameter.POSITIONAL_ONLY) for x in names])
        self.forward = named


def trace_front(model: T5Answerer, batch: Mapping[str, Array]) -> onnx.ModelProto:
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    front = to_onnx(_Front(model, list(batch)), tensors, 1)
    # ONNX Runtime takes axes of one name to be equally long.
    for port in front.graph.input:
        port.type.tensor_type.shape.dim[1].dim_param = AXES[port.name]
    return front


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
