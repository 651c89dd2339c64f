"""Opens a graph so that it also returns a tensor from inside it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from signqa.graph import Graph
from signqa.runtime import Runtime

_GRAPH, _OUTPUT, _NAME = 7, 12, 1  # field numbers in ModelProto, GraphProto and ValueInfoProto


def open_tapped(path: Path, runtime: Runtime, tensor: str | None) -> Graph:
    """`tensor` becomes the last output.

    Protocol buffers merge when joined, so this needs no `onnx`, which the base install lacks.
    """
    if tensor is None:
        return Graph(path, runtime)
    extra = tensor.encode()
    for field in _NAME, _OUTPUT, _GRAPH:
        extra = bytes([field << 3 | 2, len(extra)]) + extra
    with TemporaryDirectory() as folder:
        tapped = Path(folder, path.name)
        tapped.write_bytes(path.read_bytes() + extra)
        return Graph(tapped, runtime)
