"""The conversion to mixed precision, and its check."""

import numpy as np
import onnx

from export.onnx_file import fp16_graph, run_proto
from signqa.backends.graph import open_session
from signqa.runtime import Runtime

CHAIN = """(float[n, 2] x) => (float[n, 2] y) {
    turned = Transpose(first)  a = MatMul(x, turned)  b = MatMul(a, second)
    width = Shape<start=1>(first)  wide = Expand(x, width)  y = Add(b, wide) }"""
FEED = {"x": np.ones((1, 2), np.float32)}


def chain(write_graph, gain):
    weights = np.eye(2, dtype=np.float32) * gain
    return onnx.load(write_graph(CHAIN, first=weights, second=weights))


def weight_types(graph):
    weights = onnx.load_from_string(graph).graph.initializer
    types = {x.name.split(":")[0]: onnx.numpy_helper.to_array(x).dtype.name for x in weights}
    assert len(types) == len(weights)  # none is stored twice
    return types


def test_weights_are_halved(write_graph):
    half = fp16_graph(chain(write_graph, 3), [FEED])
    assert weight_types(half) == {"first": "float16", "second": "float16"}
    onnx.checker.check_model(half, full_check=True)
    assert run_proto(onnx.load_from_string(half), [FEED])[0]["y"].tolist() == [[10, 10]]


def test_a_product_that_would_overflow_stays_in_fp32(write_graph, tmp_path, device, backend):
    (path := tmp_path / "half.onnx").write_bytes(fp16_graph(chain(write_graph, 300), [FEED]))
    assert weight_types(path.read_bytes()) == {"first": "float16", "second": "float32"}
    assert open_session(path, Runtime(device, "fp16", backend)).run(FEED)["y"][0, 0] == 90001


def test_the_check_sees_rounding_that_a_cpu_would_hide(write_graph, caplog):
    text = "(float[n, 1] x) => (float[n, 1] y) { a = MatMul(x, w)  b = Add(a, c)  y = Sub(b, c) }"
    proto = onnx.load(write_graph(text, w=np.float32([[1]]), c=np.float32([4096])))
    assert fp16_graph(proto, [{"x": np.float32([[1024]])}])
    assert fp16_graph(proto, [{"x": np.float32([[1]])}]) is None
    assert "no fp16 graph" in caplog.text
