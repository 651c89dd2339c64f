"""Runs ONNX graphs: in small batches side by side on a CPU, and in large ones on a GPU."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from signqa.backends.base import Session
from signqa.backends.buckets import bucket
from signqa.backends.merging import Merger
from signqa.backends.small_graphs import tapped
from signqa.batching import batches, halving
from signqa.cores import usable_cores
from signqa.extras import require_extra
from signqa.runtime import AUTO, Runtime

Array = NDArray[Any]
Inputs = Mapping[str, Array]
Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = usable_cores()
_CPU_BATCH = 16
_CPU_BATCH_VALUES = 1 << 19  # in a batch's inputs: what is made from more would leave the cache
_GPU_BATCH = 128
_GPU_BATCH_VALUES = 1 << 24  # in a batch's inputs: 8 photos for the detector, or 64 for a ViT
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
    """One ONNX graph. Thread-safe.

    On a CPU each call uses one core: side by side, that beats splitting small graphs. On a GPU,
    the items of all waiting threads go together, in batches whose sizes are powers of two.
    """

    def __init__(self, path: Path, runtime: Runtime = AUTO, tap: str | None = None) -> None:
        """`tap` names a value inside the graph, which becomes its last output."""
        self._session = open_session(path, runtime, tap=tap)
        self.fixed_shapes = self._session.fixed_shapes
        # A pool of its own keeps a cheap graph from queueing behind a costly one.
        self._pool = ThreadPoolExecutor(1 if self.fixed_shapes else CORES, path.stem)
        self._merged = Merger(self._run_in_turn, self._pool)

    def run(self, items: Sequence[Inputs]) -> list[list[Array]]:
        """Each item's outputs. Items have no batch axis.

        Only items of one shape share a call, unpadded, so batch mates never change a result,
        beyond a GPU's rounding. A batch that runs out of memory is split.
        """
        if self.fixed_shapes:
            return self._merged(items)
        most = min(_CPU_BATCH, -(-len(items) // CORES))
        spread = partial(parallel_map, pool=self._pool)
        return self._run(items, lambda item: min(most, _fitting(item, _CPU_BATCH_VALUES)), spread)

    def warm_up(self, items: Sequence[Inputs], largest: int = _GPU_BATCH) -> None:
        """Lets a GPU meet each item's shape now, in every size of batch up to `largest`."""
        for item in items if self.fixed_shapes else ():
            # The largest first, so that the others fit in the memory that it took.
            for power in reversed(range(min(largest, _gpu_batch(item)).bit_length())):
                self.run([item] * 2**power)

    def _run_in_turn(self, items: Sequence[Inputs]) -> list[list[Array]]:
        return self._run(items, _gpu_batch, map)

    def _run(
        self,
        items: Sequence[Inputs],
        size: Callable[[Inputs], int],
        spread: Callable[..., Iterable[list[list[Array]]]],
    ) -> list[list[Array]]:
        by_shape = defaultdict(list)
        for index, item in enumerate(items):
            by_shape[tuple(array.shape for array in item.values())].append(index)
        groups = [x for same in by_shape.values() for x in batches(same, size(items[same[0]]))]
        outputs = spread(lambda group: halving(self._run_batch, [items[i] for i in group]), groups)
        results: dict[int, list[Array]] = {}
        for group, own in zip(groups, outputs, strict=True):
            results.update(zip(group, own, strict=True))
        return [results[index] for index in range(len(items))]

    def _run_batch(self, items: Sequence[Inputs]) -> list[list[Array]]:
        spare = bucket(len(items)) - len(items) if self.fixed_shapes else 0
        filled = [*items, *[items[-1]] * spare]
        feed = {name: np.stack([item[name] for item in filled]) for name in items[0]}
        outputs = self._session.run(feed).values()
        return [[output[row] for output in outputs] for row in range(len(items))]


def _fitting(item: Inputs, values: int) -> int:
    """How many such items have at most that many values, but at least one."""
    return max(1, values // max(1, sum(array.size for array in item.values())))


def _gpu_batch(item: Inputs) -> int:
    return min(_GPU_BATCH, 1 << (_fitting(item, _GPU_BATCH_VALUES).bit_length() - 1))


def open_session(
    path: Path,
    runtime: Runtime,
    threads: int = 1,
    config: Mapping[str, str] | None = None,
    tap: str | None = None,
) -> Session:
    """For ONNX Runtime, `threads` share a call's work on a CPU, and `config` has its entries."""
    model = tapped(path.read_bytes(), tap) if tap else None
    if runtime.backend == "torch":
        require_extra("export", "the torch back end", "torch", "onnx")
        from signqa.backends.pytorch.session import TorchSession

        return TorchSession(path, model, runtime)
    from signqa.backends.ort import OrtSession

    return OrtSession(path, model, runtime, threads, config or {})
