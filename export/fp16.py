"""Rewrites an fp32 graph in mixed precision, much as PyTorch's autocast would run it.

Products and convolutions take fp16. Operators that only move or bend values follow their inputs.
All others, such as normalisation and softmax, stay in fp32, and so does any sum with an fp32 term.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

LARGEST = 65504.0
PEAKS = "fp16:peaks"
_SMALLEST = 2.0**-14  # below this, fp16 loses digits
_HEAVY = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
_VIEWS = {"Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_ON_FIRST = """
    AveragePool Expand Flatten Gather GatherElements GatherND Gelu HardSigmoid HardSwish LeakyRelu
    MaxPool Relu Sigmoid Slice Split Tanh Tile"""
# Which inputs hold the values. Any others are indices and shapes.
_FOLLOWING = (
    dict.fromkeys([*_VIEWS, *_ON_FIRST.split()], slice(1))
    | dict.fromkeys(["Add", "Concat", "Div", "Mul", "Sub"], slice(None))
    | dict.fromkeys(["Pad", "ScatterElements", "ScatterND"], slice(0, 3, 2))
    | {"TensorScatter": slice(2), "Where": slice(1, 3)}
)


class Conversion:
    """Each value keeps its name in fp32 and may have a twin in fp16. Unused ones are dropped."""

    def __init__(self, source: onnx.ModelProto, emulate: bool) -> None:
        self.rounded: set[str] = set()  # computed values that are rounded to fp16
        self.proto = helper.make_model(
            helper.make_graph([], source.graph.name, source.graph.input, source.graph.output),
            opset_imports=source.opset_import,
            ir_version=source.ir_version,
            functions=source.functions,
        )
        self._emulate = emulate
        self._nodes: list[NodeProto] = []
        self._weights = {tensor.name: tensor for tensor in source.graph.initializer}
        self._constants = dict(self._weights)  # each with the tensor that it is a view of
        self._views: dict[str, NodeProto] = {}
        self._twinned: set[str] = set()
        self._born_half: set[str] = set()

    def add(self, original: NodeProto, protected: bool) -> None:
        node, kind = _copy(original), original.op_type
        if kind == "CastLike" and node.input[1] in self._born_half:
            node, kind = _cast(node.input[0], node.output[0], TensorProto.FLOAT), "Cast"
        if kind == "Shape" and node.input[0] in self._weights:  # or it would stay in the file
            node, kind = _known_shape(node, self._weights[node.input[0]]), "Constant"
        self._note_constant(node)
        places = range(len(node.input))[_FOLLOWING.get(kind, slice(None))]
        values = {place: name for place in places if (name := node.input[place])}
        if kind == "Shape" and node.input[0] in self._born_half:
            node.input[0] = _twin(node.input[0])
        elif not protected and (kind in _HEAVY or self._follows(kind, values.values())):
            self._add_half(node, values)
            return
        self._nodes.append(node)

    def finish(self) -> None:
        prune(self.proto.graph, self._nodes, list(self._weights.values()))

    def _add_half(self, node: NodeProto, values: dict[int, str]) -> None:
        outputs = list(node.output)
        self.rounded |= {*values.values(), *outputs} - self._constants.keys()
        for place, name in values.items():
            node.input[place] = self._half(name)
            if self._emulate:
                widened = f"{outputs[0]}:input{place}"
                self._nodes.append(_cast(node.input[place], widened, TensorProto.FLOAT))
                node.input[place] = widened
        node.output[:] = [f"{x}:exact" if self._emulate else _twin(x) for x in outputs]
        self._nodes.append(node)
        for name, made in zip(outputs, node.output, strict=True):
            if self._emulate:
                self._nodes.append(_cast(made, _twin(name), TensorProto.FLOAT16))
            self._born_half.add(name)
            self._twinned.add(name)
            self._nodes.append(_cast(_twin(name), name, TensorProto.FLOAT))

    def _follows(self, kind: str, values: Collection[str]) -> bool:
        others = [name for name in values if name not in self._born_half]
        return kind in _FOLLOWING and len(others) < len(values) and all(map(self._fits, others))

    def _fits(self, name: str) -> bool:
        if name not in self._constants:
            return False
        peak = np.abs(numpy_helper.to_array(self._constants[name]).astype(float)).max(initial=0)
        return bool(peak == 0 or _SMALLEST <= peak <= LARGEST / 8)

    def _note_constant(self, node: NodeProto) -> None:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            self._constants[node.output[0]] = node.attribute[0].t
        elif node.op_type in {*_VIEWS, "Cast", "CastLike"} and node.input[0] in self._constants:
            self._constants[node.output[0]] = self._constants[node.input[0]]
            if node.op_type in _VIEWS:
                self._views[node.output[0]] = node

    def _half(self, name: str) -> str:
        """Makes the value's twin on first use. A weight's is stored, to halve the file."""
        twin = _twin(name)
        if name not in self._twinned:
            self._twinned.add(name)
            if name in self._weights:
                halved = numpy_helper.to_array(self._weights[name]).astype(np.float16)
                self._weights[twin] = numpy_helper.from_array(halved, twin)
            elif name in self._views:
                view = _copy(self._views[name])
                view.input[0], view.output[0] = self._half(view.input[0]), twin
                self._nodes.append(view)
            else:
                self._nodes.append(_cast(name, twin, TensorProto.FLOAT16))
        return twin


def convert(
    proto: onnx.ModelProto, protected: Collection[str] = (), emulate: bool = False
) -> Conversion:
    """Operators that touch a `protected` value stay in fp32.

    With `emulate`, each fp16 operator works in fp32 between explicit roundings. That is how a CPU
    can show what a GPU will give: ONNX Runtime's CPU provider would run the real graph in fp32
    throughout, with no rounding and no overflow.
    """
    conversion = Conversion(proto, emulate)
    for node in proto.graph.node:
        conversion.add(node, any(name in protected for name in (*node.input, *node.output)))
    conversion.finish()
    return conversion


def with_peaks(proto: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """A copy with one more output, `PEAKS`: the largest magnitude in each of these values."""
    probed = onnx.ModelProto()
    probed.CopyFrom(proto)
    graph, make = probed.graph, helper.make_node
    graph.initializer.append(numpy_helper.from_array(np.array([-1]), "fp16:flat"))
    for name in names:
        graph.node.append(make("Reshape", [name, "fp16:flat"], [f"{name}:flat"]))
        graph.node.append(make("Abs", [f"{name}:flat"], [f"{name}:size"]))
        graph.node.append(make("ReduceMax", [f"{name}:size"], [f"{name}:peak"]))
    graph.node.append(make("Concat", [f"{name}:peak" for name in names], [PEAKS], axis=0))
    graph.output.append(helper.make_tensor_value_info(PEAKS, TensorProto.FLOAT, [len(names)]))
    return probed


def prune(graph: GraphProto, nodes: Sequence[NodeProto], weights: Sequence[TensorProto]) -> None:
    """Gives the graph those of the nodes and weights that its outputs need."""
    used, kept = {port.name for port in graph.output}, GraphProto()
    for node in reversed(nodes):
        if not used.isdisjoint(node.output):
            used.update(_reads(node))
            kept.node.append(node)
    needed = [tensor for tensor in weights if tensor.name in used]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(reversed(kept.node))
    graph.initializer.extend(needed)


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _known_shape(node: NodeProto, weight: TensorProto) -> NodeProto:
    ends = {attribute.name: attribute.i for attribute in node.attribute}
    shape = np.array(weight.dims, np.int64)[ends.get("start") : ends.get("end")]
    return helper.make_node("Constant", [], node.output, value=numpy_helper.from_array(shape))


def _twin(name: str) -> str:
    return f"{name}:fp16"


def _cast(source: str, target: str, to: int) -> NodeProto:
    return helper.make_node("Cast", [source], [target], to=to)


def _copy(node: NodeProto) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    copy.ClearField("name")  # names must be unique, and a view is copied twice
    return copy
