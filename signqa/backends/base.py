"""What every back end offers."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# As ONNX Runtime's arena, PyTorch, CUDA, cuBLAS, cuDNN and C++ put it.
NO_MEMORY = re.compile(
    "Available memory of|allocate memory|out of memory|ALLOC(ATION)?_FAILED|bad_alloc"
)


class OutOfMemory(MemoryError):
    """The device, or this process's share of it, cannot hold the call. A smaller one may fit."""


class Port(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]


class DeviceArray(Protocol):
    """An array that stays on the device. Any session of the same runtime takes it as an input."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Feed = Mapping[str, Array | DeviceArray]


class Session(Protocol):
    """One loaded graph. Thread-safe."""

    inputs: dict[str, Port]
    fixed_shapes: bool  # whether each new shape has a cost, so that padding to a few pays

    def run(
        self, feed: Feed, keep: Collection[str] = (), into: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The outputs by name: device arrays for those in `keep`, and host arrays otherwise.

        Those in `into` are written to its device arrays instead. Raises `OutOfMemory`.
        """

    def zeros(self, name: str, shape: Sequence[int]) -> DeviceArray:
        """A buffer at a fixed address, with the type of the input `name`."""

    def put(self, target: Any, rows: Array, values: Array | DeviceArray) -> None:
        """`target[rows] = values`, in place. A device array may have spare rows at its end."""
