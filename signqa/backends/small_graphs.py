"""Scraps of ONNX, encoded here because the base install has no `onnx`."""

from functools import cache

_INT64 = 7
_ELEMENTS = {"float32": 1, "int32": 6, "int64": _INT64, "float16": 10}


@cache
def scatter_graph(dtype: str) -> bytes:
    element = _ELEMENTS[dtype]
    return one_node_graph(
        b"ScatterND", {b"target": element, b"rows": _INT64, b"values": element}, element
    )


def fill_graph(dtype: str) -> bytes:
    return one_node_graph(
        b"Expand", {b"value": _ELEMENTS[dtype], b"shape": _INT64}, _ELEMENTS[dtype]
    )


def tapped(model: bytes, tensor: str) -> bytes:
    """With one of its fp32 values as a last output. Protocol buffers merge when joined."""
    return model + _part(7, _part(12, _port(tensor.encode(), _ELEMENTS["float32"])))


def one_node_graph(operator: bytes, inputs: dict[bytes, int], output: int) -> bytes:
    """Its output is `out`. The numbers are those of the fields in onnx.proto."""
    node = b"".join(_part(1, name) for name in inputs) + _part(2, b"out") + _part(4, operator)
    graph = _part(1, node) + _part(2, b"one") + _part(12, _port(b"out", output))
    graph += b"".join(_part(11, _port(*port)) for port in inputs.items())
    return _number(1, 10) + _part(7, graph) + _part(8, _number(2, 18))


def _port(name: bytes, element: int) -> bytes:
    return _part(1, name) + _part(2, _part(1, _number(1, element)))


def _number(field: int, value: int) -> bytes:
    return bytes([field << 3, value])


def _part(field: int, content: bytes) -> bytes:
    assert len(content) < 128  # longer ones need two bytes for their length
    return bytes([field << 3 | 2, len(content)]) + content
