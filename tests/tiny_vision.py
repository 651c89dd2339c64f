"""Vision bundles with a few random weights, made in milliseconds and without PyTorch."""

import numpy as np
from onnx import helper, numpy_helper, parser

from signqa.bundle import GRAPH, write_bundle
from signqa.vision.encoder import EncoderSpec
from signqa.vision.regions import RegionSpec
from signqa.vision.resizing import Resizing, Stretch
from signqa.vision.stage import INPUT

_RESIZING = Resizing(size=Stretch(width=8, height=16))
# Each row of pixels becomes one token, or one candidate region.
_GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
tiny (uint8[batch, 16, 8, 3] {input}) => ({outputs})
<int64[3] shape = {{0, 16, 24}}, float[4] half = {{0, 0, 0.5, 0.5}}, float two = {{2}}>
{{
    pixels = Cast<to = 1>({input})
    rows = Reshape(pixels, shape)
    features = MatMul(rows, to_features)
    logits = MatMul(rows, to_labels)
    scores = Softmax(logits)
    offsets = MatMul(rows, to_corners)
    shares = Sigmoid(offsets)
    halves = Div(shares, two)
    corners = Add(halves, half)
}}
"""


def tiny_vision(folder, seed=0, layers=()):
    spec = EncoderSpec(resizing=_RESIZING, layers=list(layers) or None)
    return _write(folder, "vision", ["features", *(f"state{n}" for n in layers)], spec, seed)


def tiny_regions(folder, seed=0):
    spec = RegionSpec(resizing=_RESIZING, labels=["sign", "door", "motorcycle"])
    return _write(folder, "regions", ["corners", "scores", "features"], spec, seed)


def _write(folder, role, outputs, spec, seed):
    declared = ", ".join(f"float[batch, 16, ?] {name}" for name in outputs)
    model = parser.parse_model(_GRAPH.format(input=INPUT, outputs=declared))
    rng = np.random.default_rng(seed)
    for name, width in (("to_features", 8), ("to_labels", 3), ("to_corners", 4)):
        weights = rng.normal(0, 0.002, (24, width)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    for state in (name for name in outputs if name.startswith("state")):
        weights = rng.normal(0, 0.002, (24, 8)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"to_{state}"))
        model.graph.node.append(helper.make_node("MatMul", ["rows", f"to_{state}"], [state]))
    write_bundle(folder, role, {GRAPH: model.SerializeToString(), **spec.files()}, {"seed": seed})
    return folder
