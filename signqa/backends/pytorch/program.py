"""An ONNX graph as a list of PyTorch calls.

A value is a constant, follows from the inputs' shapes, or depends on their contents. The first
kind is worked out on loading, and the second once for each shape, both on the host. What remains
for a later call is device work alone, which a CUDA graph can capture.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from signqa.backends.base import Port
from signqa.backends.pytorch import boxes, layers, layout  # noqa: F401 (they register operators)
from signqa.backends.pytorch.operators import OPERATORS, Operator, dtype_of
from signqa.errors import BadBundle

# For one set of shapes: the device steps, each with its inputs by name or ready-made.
Plan = list[tuple["Step", list[Any]]]


@dataclass
class Step:
    operator: Operator
    call: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]
    spent: tuple[str, ...] = ()  # values that nothing reads after this

    def __call__(self, arguments: list[Any], values: dict[str, Tensor]) -> None:
        result = self.call(*arguments)
        results = [result] if isinstance(result, Tensor) else result
        values.update(zip(self.outputs, results, strict=False))


class Program:
    """`half` stands in for the graph's float16 on the device."""

    def __init__(
        self, path: Path, model: bytes | None, device: torch.device, half: torch.dtype
    ) -> None:
        self._device, self._half = device, half
        graph = onnx.load_from_string(model or path.read_bytes()).graph
        self._constants = {x.name: _tensor(x, path.parent) for x in graph.initializer}
        self.inputs = {x.name: _port(x) for x in graph.input if x.name not in self._constants}
        self.outputs = {x.name: _port(x) for x in graph.output}
        if unknown := {x.op_type for x in graph.node} - {*OPERATORS, "Constant"}:
            names = ", ".join(sorted(unknown))
            raise BadBundle(f"{path} uses {names}, which only --backend onnx can run")
        self._steps: list[Step] = []
        self._varying = set(self.inputs)  # the values that depend on the inputs' contents
        self.plannable = True  # whether the inputs' shapes decide all other shapes
        for node in graph.node:
            self._add(node, path)
        self._settle()

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, self.device_type(tensor.dtype))

    def device_type(self, dtype: torch.dtype) -> torch.dtype:
        return self._half if dtype == torch.float16 else dtype

    def run(self, feed: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], Plan]:
        """Runs every step, and gives the plan for later inputs of the same shapes."""
        values, plan = {**self._constants, **feed}, []
        for step in self._steps:
            arguments = self._arguments(step, values)
            step(arguments, values)
            if step.outputs[0] in self._varying:
                pairs = zip(step.inputs, arguments, strict=True)
                plan.append((step, [name if name in self._varying else x for name, x in pairs]))
            for name in step.spent:
                values.pop(name, None)
        return {name: values[name] for name in self.outputs}, plan

    def follow(self, plan: Plan, feed: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values = dict(feed)
        for step, arguments in plan:
            step([values[x] if isinstance(x, str) else x for x in arguments], values)
            for name in step.spent:
                values.pop(name, None)
        return {name: values[name] for name in self.outputs}

    def _arguments(self, step: Step, values: dict[str, Tensor]) -> list[Any]:
        def argument(place: int, name: str) -> Any:
            if place in step.operator.as_lists:
                return values[name].tolist()
            if name in self._varying or step.outputs[0] not in self._varying:
                return values[name]
            return self._weights[name] if name in self._weights else self.place(values[name])

        return [argument(place, name) if name else None for place, name in enumerate(step.inputs)]

    def _add(self, node: onnx.NodeProto, path: Path) -> None:
        options = {x.name: _attribute(x, path.parent) for x in node.attribute}
        inputs, outputs = list(node.input), list(node.output)
        if node.op_type == "Constant":
            self._constants[outputs[0]] = torch.as_tensor(*options.values())
            return
        operator = OPERATORS[node.op_type]
        while inputs and not inputs[-1]:
            inputs.pop()
        varies = not self._varying.isdisjoint(inputs[: operator.contents_read])
        if node.op_type == "Cast":
            dtype = dtype_of(options["to"])
            options["to"] = self.device_type(dtype) if varies else dtype
        if node.op_type == "Split":
            options["num_outputs"] = len(outputs)
        try:
            inspect.signature(operator.function).bind(*inputs, **options)
        except TypeError as error:
            cause = f"only --backend onnx can run this {node.op_type}: {error}"
            raise BadBundle(f"{path}: {cause}") from error
        step = Step(operator, partial(operator.function, **options), inputs, outputs)
        listed = [name for place, name in enumerate(inputs) if place in operator.as_lists]
        if all(name in self._constants for name in inputs if name):
            step(self._arguments(step, self._constants), self._constants)
            return
        if varies:
            self._varying.update(outputs)
            self.plannable &= not operator.waits and self._varying.isdisjoint(listed)
        self._steps.append(step)

    def _settle(self) -> None:
        """Moves the weights to the device, and notes where each value is last read."""
        if not self._varying.issuperset(self.outputs):
            self.plannable = False
        seen, on_host = set(self.outputs), set(self.outputs)
        self._weights: dict[str, Tensor] = {}
        for step in reversed(self._steps):
            step.spent = tuple({*step.inputs, *step.outputs} - seen)
            seen.update(step.inputs)
            on_device = step.outputs[0] in self._varying
            for place, name in enumerate(step.inputs):
                if not on_device or place in step.operator.as_lists:
                    on_host.add(name)
                elif name in self._constants and name not in self._weights:
                    self._weights[name] = self.place(self._constants[name])
        self._constants = {name: x for name, x in self._constants.items() if name in on_host}


def _tensor(proto: onnx.TensorProto, folder: Path) -> Tensor:
    if proto.data_location != onnx.TensorProto.EXTERNAL:
        return torch.tensor(numpy_helper.to_array(proto))
    where = {entry.key: entry.value for entry in proto.external_data}
    dtype, count = helper.tensor_dtype_to_np_dtype(proto.data_type), int(np.prod(proto.dims))
    file = folder / Path(where["location"]).name
    array = np.fromfile(file, dtype, count, offset=int(where.get("offset", 0)))
    return torch.from_numpy(array.reshape(tuple(proto.dims)))


def _attribute(attribute: onnx.AttributeProto, folder: Path) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _tensor(value, folder)
    return value.decode() if isinstance(value, bytes) else value


def _port(value: onnx.ValueInfoProto) -> Port:
    kind = value.type.tensor_type
    shape = (
        x.dim_value if x.HasField("dim_value") else x.dim_param or None for x in kind.shape.dim
    )
    return Port(helper.tensor_dtype_to_np_dtype(kind.elem_type), tuple(shape))
