"""Opens a T5's graphs, which spread each call over the cores."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np

from signqa.backends.base import Session
from signqa.backends.cuda import import_onnxruntime
from signqa.backends.graph import CORES, open_session
from signqa.backends.small_graphs import one_node_graph
from signqa.bundle import Bundle
from signqa.runtime import Runtime

_MAX_THREADS = 8  # a step's matrices are too small for more
_INT8, _UINT8, _INT32 = 3, 2, 6  # ONNX's numbers for these types
_cores = threading.Lock()


def open_half(bundle: Bundle, runtime: Runtime, stem: str, threads: int = _MAX_THREADS) -> Session:
    config = {"session.x64quantprecision": str(int(_products_overflow()))}
    return open_session(bundle.graph(runtime, stem), runtime, min(CORES, threads), config)


def turn_taking(runtime: Runtime) -> AbstractContextManager[object]:
    """Held during a call: two that each want every core are slower at once than in turn."""
    return nullcontext() if runtime.on_gpu or CORES >= 2 * _MAX_THREADS else _cores


@cache
def _products_overflow() -> bool:
    """Processors without VNNI add 8-bit products in 16 bits. The cure would slow the others."""
    graph = one_node_graph(b"MatMulInteger", {b"a": _UINT8, b"b": _INT8}, _INT32)
    session = import_onnxruntime().InferenceSession(graph, providers=["CPUExecutionProvider"])
    feed = {"a": np.full((8, 8), 255, np.uint8), "b": np.full((8, 8), 127, np.int8)}
    return bool((session.run(None, feed)[0] != 8 * 255 * 127).any())
