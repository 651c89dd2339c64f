"""A graph of one ScatterND node. It is encoded here because the base install has no `onnx`."""

_INT64 = 7
_ELEMENTS = {"float32": 1, "int32": 6, "int64": _INT64, "float16": 10}


def scatter_graph(dtype: str) -> bytes:
    """`written` is `target` with `values` at `rows`. The numbers are onnx.proto's fields."""
    element = _ELEMENTS[dtype]
    inputs = {b"target": element, b"rows": _INT64, b"values": element}
    node = b"".join(_part(1, name) for name in inputs)
    node += _part(2, b"written") + _part(4, b"ScatterND")
    graph = _part(1, node) + _part(2, b"put") + _part(12, _port(b"written", element))
    graph += b"".join(_part(11, _port(*port)) for port in inputs.items())
    return _number(1, 10) + _part(7, graph) + _part(8, _number(2, 18))


def _port(name: bytes, element: int) -> bytes:
    return _part(1, name) + _part(2, _part(1, _number(1, element)))


def _number(field: int, value: int) -> bytes:
    return bytes([field << 3, value])


def _part(field: int, content: bytes) -> bytes:
    assert len(content) < 128  # longer ones need two bytes for their length
    return bytes([field << 3 | 2, len(content)]) + content
