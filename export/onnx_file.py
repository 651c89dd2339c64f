"""PyTorch to ONNX and back. A bundle's graph is the only copy of its weights."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from export import fp16
from signqa.backends.graph import CORES, Array, Graph, open_session
from signqa.errors import SignqaError
from signqa.runtime import CPU

_HALVE_FROM = 1024  # elements
_SAFE_PEAK = fp16.LARGEST / 8  # other inputs will give larger values than the few tried

Outputs = dict[str, Array]


def to_onnx(
    model: nn.Module, inputs: Mapping[str, Tensor], *free_axes: int, **own_axes: Sequence[int]
) -> onnx.ModelProto:
    """The inputs' batch axis and `free_axes` may vary; a keyword gives one input other axes."""
    axes = {
        name: {0: "batch"} | {axis: f"axis{axis}" for axis in own_axes.get(name, free_axes)}
        for name in inputs
    }
    return trace(model, inputs, axes)


def trace(
    model: nn.Module,
    inputs: Mapping[str, Tensor],
    axes: Mapping[str, Mapping[int, str]],
    outputs: Sequence[str] | None = None,
) -> onnx.ModelProto:
    """`axes` names those that may vary, input by input. Weights keep their PyTorch names."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[dict(axes.get(name, {})) for name in inputs],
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


def fp16_graph(
    proto: onnx.ModelProto, feeds: Sequence[Mapping[str, Array]], tolerance: float = 0.02
) -> bytes | None:
    """An fp32 graph in mixed precision, or None if its outputs on `feeds` move too far.

    The inputs and outputs stay in fp32, as do the nodes whose values come near to overflowing.
    """
    watched = sorted(fp16.convert(proto).rounded)
    wanted = run_proto(fp16.with_peaks(proto, watched), feeds)
    peaks = np.max([outputs.pop(fp16.PEAKS) for outputs in wanted], 0)
    large = {name for name, peak in zip(watched, peaks, strict=True) if peak > _SAFE_PEAK}
    got = run_proto(fp16.convert(proto, large, emulate=True).proto, feeds)
    worst = np.max(list(map(relative_gap, got, wanted)))
    if not worst <= tolerance:
        logging.getLogger(__name__).warning("no fp16 graph: it differs from fp32 by %.2g", worst)
        return None
    return bytes(fp16.convert(proto, large).proto.SerializeToString())


def run_proto(proto: onnx.ModelProto, feeds: Sequence[Mapping[str, Array]]) -> list[Outputs]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "graph.onnx"
        onnx.save(proto, path)
        session = open_session(path, CPU, CORES)
        return [session.run(feed) for feed in feeds]


def relative_gap(got: Outputs, wanted: Outputs) -> float:
    """The largest of the outputs' errors, each as a share of the output's own size."""
    gaps = [0.0]
    for name, want in wanted.items():
        if got[name].shape != want.shape:
            return np.inf
        want = want.astype(np.float64)
        gaps.append(float(np.linalg.norm(got[name] - want) / (np.linalg.norm(want) + 1e-12)))
    return float(np.max(gaps))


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
