"""Runs ONNX graphs, and spreads batches over the cores."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from signqa.backends.base import Session
from signqa.runtime import AUTO, Runtime

Array = NDArray[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MAX_BATCH = 16
_GPU_PHOTOS = 32
_shared_pool = ThreadPoolExecutor(CORES, "signqa")


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    pool: ThreadPoolExecutor = _shared_pool,
) -> list[Result]:
    """Maps in order over the cores. `function` must not wait on the same pool."""
    return [function(items[0])] if len(items) == 1 else list(pool.map(function, items))


def photos_at_once(runtime: Runtime) -> int:
    """How many photos a stage must work on together to keep the device busy."""
    return max(CORES, _GPU_PHOTOS) if runtime.on_gpu else CORES


def photo_pool(runtime: Runtime, name: str) -> ThreadPoolExecutor:
    """For a stage that gives each photo a thread. On a GPU, `Graph` batches their calls."""
    return ThreadPoolExecutor(photos_at_once(runtime), name)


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
            outputs = self._session.run(feed).values()
            for row, index in enumerate(batch):
                results[index] = [output[row] for output in outputs]

        parallel_map(run_batch, batches, self._pool)
        return results


def open_session(
    path: Path, runtime: Runtime, threads: int = 1, config: Mapping[str, str] | None = None
) -> Session:
    """`threads` share each call's work on a CPU. `config` holds ONNX Runtime's session entries."""
    from signqa.backends.ort import OrtSession

    return OrtSession(path, runtime, threads, config or {})
