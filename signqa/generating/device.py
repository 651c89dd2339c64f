"""Opens a T5's graphs, which spread each call over the cores."""

import threading
from contextlib import AbstractContextManager, nullcontext

from signqa.backends.base import Session
from signqa.bundle import Bundle
from signqa.graph import CORES, open_session
from signqa.runtime import Runtime

_MAX_THREADS = 8  # a step's matrices are too small for more
# Without VNNI, the usual kernel adds in 16 bits, which full 8-bit weights would overflow.
_CONFIG = {"session.x64quantprecision": "1"}
_cores = threading.Lock()


def open_half(bundle: Bundle, runtime: Runtime, stem: str) -> Session:
    return open_session(bundle.graph(runtime, stem), runtime, min(CORES, _MAX_THREADS), _CONFIG)


def turn_taking(runtime: Runtime) -> AbstractContextManager[object]:
    """Held during a call: two that each want every core are slower at once than in turn."""
    return nullcontext() if runtime.on_gpu or CORES >= 2 * _MAX_THREADS else _cores
