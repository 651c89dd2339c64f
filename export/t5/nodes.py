"""Writes an ONNX graph node by node, which takes milliseconds where tracing takes minutes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor

FLOAT, HALF, LONG = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.INT64
Shape = Sequence[int | str]


class Nodes:
    """A value is its name. Any other operand, such as a number or a tensor, becomes a constant."""

    def __init__(self) -> None:
        self.proto = helper.make_model(
            helper.make_graph([], "t5", [], []),
            opset_imports=[helper.make_opsetid("", 23)],
            ir_version=11,
        )
        self.graph = self.proto.graph

    def __call__(self, operator: str, *operands: object, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, count: int, operator: str, *operands: object, **attributes: Any) -> list[str]:
        """A node with `count` outputs."""
        domain, _, operator = operator.rpartition("::")
        if all(domain != known.domain for known in self.proto.opset_import):
            self.proto.opset_import.append(helper.make_opsetid(domain, 1))
        name = f"{operator}:{len(self.graph.node)}"
        inputs, outputs = list(map(self.value, operands)), [f"{name}:{n}" for n in range(count)]
        node = helper.make_node(operator, inputs, outputs, name, domain=domain, **attributes)
        self.graph.node.append(node)
        return outputs

    def value(self, operand: object) -> str:
        if isinstance(operand, str):
            return operand
        array = operand.detach().numpy() if isinstance(operand, Tensor) else np.asarray(operand)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant:{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def input(self, name: str, shape: Shape, kind: int = LONG) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def finish(self, outputs: Mapping[str, tuple[str, Shape, int]]) -> onnx.ModelProto:
        """`outputs` gives each name its value, shape and type."""
        for name, (value, shape, kind) in outputs.items():
            self.graph.node.append(helper.make_node("Identity", [value], [name]))
            self.graph.output.append(helper.make_tensor_value_info(name, kind, shape))
        return self.proto

    def split(self, x: str, *sizes: int) -> list[str]:
        """Along the last axis."""
        return self.several(len(sizes), "Split", x, sizes, axis=-1)

    def cast(self, x: str, source: int, target: int) -> str:
        return x if source == target else self("Cast", x, to=target)
