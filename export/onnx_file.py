"""PyTorch to ONNX and back. A bundle's graph is the only copy of its weights."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from signqa.errors import SignqaError
from signqa.graph import Array, Graph
from signqa.runtime import CPU

_HALVE_FROM = 1024  # elements


def to_onnx(
    model: nn.Module, inputs: Mapping[str, Tensor], *free_axes: int, **own_axes: Sequence[int]
) -> onnx.ModelProto:
    """The inputs' batch axis and `free_axes` may vary; a keyword gives one input other axes.

    Weights keep their PyTorch names.
    """
    axes = [
        {0: "batch"} | {axis: f"axis{axis}" for axis in own_axes.get(name, free_axes)}
        for name in inputs
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            dynamic_shapes=axes,
            opset_version=21,
            optimize=False,  # would fold and rename weights; ONNX Runtime optimises on loading
            verbose=False,
        )
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    # These hold stack traces, with the paths of the machine that exported.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return proto


def store_halved(proto: onnx.ModelProto) -> None:
    """Stores large weights as float16. They are widened once, when the graph loads."""
    for tensor in proto.graph.initializer:
        array, name = numpy_helper.to_array(tensor), tensor.name
        if array.dtype == np.float32 and array.size >= _HALVE_FROM:
            tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float16), f"{name}:half"))
            widen = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            proto.graph.node.insert(0, widen)


def read_weights(path: Path) -> dict[str, Tensor]:
    return {
        tensor.name.removesuffix(":half"): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load(path).graph.initializer
    }


def check_parity(
    path: Path, model: nn.Module, items: Sequence[Mapping[str, Array]], tolerance: float
) -> None:
    """Raises unless the graph's outputs are the model's, to within `tolerance` on average."""
    gaps = []
    for item, outputs in zip(items, Graph(path, CPU).run(items), strict=True):
        with torch.no_grad():
            wanted = model(*(torch.from_numpy(array)[None] for array in item.values()))
        pairs = zip(outputs, [wanted] if isinstance(wanted, Tensor) else wanted, strict=True)
        gaps.append(max(np.abs(got - want[0].numpy()).max() for got, want in pairs))
    if not np.mean(gaps) <= tolerance:
        raise SignqaError(f"{path} differs from the trained model by {np.mean(gaps):.3g}")
