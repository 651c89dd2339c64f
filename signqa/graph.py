"""Runs ONNX graphs, and spreads batches over the cores."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from signqa.errors import BadBundle, DeviceUnavailable
from signqa.runtime import AUTO, Runtime

Array = NDArray[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_MAX_BATCH = 16
_shared_pool = ThreadPoolExecutor(CORES, "signqa")


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    pool: ThreadPoolExecutor = _shared_pool,
) -> list[Result]:
    """Maps in order over the cores. `function` must not wait on the same pool."""
    return [function(items[0])] if len(items) == 1 else list(pool.map(function, items))


class Graph:
    """One ONNX graph. Each call uses one core: side by side, that beats splitting small graphs."""

    def __init__(self, path: Path, runtime: Runtime = AUTO) -> None:
        self._session = open_session(path, runtime)
        # A pool of its own keeps a cheap graph from queueing behind a costly one.
        self._pool = ThreadPoolExecutor(CORES, path.stem)

    def run(self, items: Sequence[Mapping[str, Array]]) -> list[list[Array]]:
        """Each item's outputs. Items have no batch axis.

        Only items of one shape share a call, unpadded, so batch mates never change a result.
        """
        by_shape = defaultdict(list)
        for index, item in enumerate(items):
            by_shape[tuple(array.shape for array in item.values())].append(index)
        size = min(_MAX_BATCH, -(-len(items) // CORES))
        batches = [
            same[start : start + size]
            for same in by_shape.values()
            for start in range(0, len(same), size)
        ]
        results: list[list[Array]] = [[] for _ in items]

        def run_batch(batch: list[int]) -> None:
            feed = {name: np.stack([items[i][name] for i in batch]) for name in items[batch[0]]}
            outputs = self._session.run(None, feed)
            for row, index in enumerate(batch):
                results[index] = [output[row] for output in outputs]

        parallel_map(run_batch, batches, self._pool)
        return results


def open_session(path: Path, runtime: Runtime) -> Any:
    """Raises unless the graph will really run on that device."""
    # Official builds report usage unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    device = runtime.device
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Shapes differ from call to call, so a memory plan for each would only pile up.
    options.enable_mem_pattern = False
    providers = [_CPU]
    if device == "cuda":
        if _CUDA not in onnxruntime.get_available_providers():
            raise DeviceUnavailable("device cuda: this build of ONNX Runtime has no CUDA support")
        # Missing libraries are reported below, in one line, and results own standard output.
        onnxruntime.set_default_logger_severity(4)
        with redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
        providers.insert(0, _CUDA)
    try:
        session = onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no base class
        kind = DeviceUnavailable if device == "cuda" else BadBundle
        raise kind(f"cannot load {path} on {device}: {' '.join(str(error).split())}") from error
    if session.get_providers()[0] != providers[0]:
        raise DeviceUnavailable("device cuda: no usable GPU, driver or CUDA libraries")
    return session
