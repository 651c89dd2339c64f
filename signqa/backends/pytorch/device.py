"""The one thread that drives PyTorch's device, and the CUDA graphs that it replays."""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

from signqa.backends.base import NO_MEMORY, OutOfMemory
from signqa.runtime import Runtime

Result = TypeVar("Result")
Work = Callable[[], dict[str, Tensor]]

# A capture breaks if other work reaches its stream, or if its thread has yet to set cuBLAS up.
_thread = ThreadPoolExecutor(1, "torch")
_captured: "weakref.WeakSet[torch.cuda.CUDAGraph]" = weakref.WeakSet()


def on_device(work: Callable[[], Result]) -> Result:
    """Raises `OutOfMemory`."""

    def guarded() -> Result | OutOfMemory:
        try:
            with torch.no_grad():
                return work()
        except RuntimeError as error:
            if not NO_MEMORY.search(str(error)):
                raise
            return OutOfMemory(str(error).splitlines()[0])  # without the frames, and their arrays

    outcome = _thread.submit(guarded).result()
    if isinstance(outcome, OutOfMemory):
        _thread.submit(torch.cuda.empty_cache)  # a capture cannot reclaim cached memory itself
        raise outcome
    return outcome


def open_device(runtime: Runtime) -> torch.device:
    """Call it through `on_device`."""
    if not runtime.on_gpu:
        return torch.device("cpu")
    torch.cuda.set_stream(_stream())
    torch.backends.cudnn.allow_tf32 = runtime.precision != "fp32"
    if runtime.gpu_bytes:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, runtime.gpu_bytes / total))
    return torch.device("cuda")


def record(work: Work, device: torch.device) -> Work:
    """The same work, on the same memory, as one launch. A CPU just does it again.

    All graphs share their working memory, so each replay's outputs last only until the next.
    """
    if device.type != "cuda":
        return work
    graph = torch.cuda.CUDAGraph()
    # A pool ends with its last graph, so it is named by one that is alive.
    other = next(iter(_captured), None)
    # `torch.cuda.graph` would also empty the allocator's caches, stalling the calls that follow.
    graph.capture_begin(other.pool() if other else None, capture_error_mode="thread_local")
    try:
        outputs = work()
    finally:
        graph.capture_end()
    _captured.add(graph)

    def replay() -> dict[str, Tensor]:
        graph.replay()
        return outputs

    return replay


@cache
def _stream() -> torch.cuda.Stream:
    """CUDA cannot capture the default stream."""
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]
