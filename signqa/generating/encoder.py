"""Runs a T5's encoder, whose output is the keys and values that the decoder attends to."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np

from signqa.backends.base import Session
from signqa.backends.buckets import bucket, padded
from signqa.backends.graph import CORES, Array, parallel_map
from signqa.bundle import Bundle
from signqa.generating.device import open_half, turn_taking
from signqa.generating.inputs import AXES, NamedArrays, stack
from signqa.lazy import Lazy
from signqa.runtime import Runtime

_CPU_TOKENS, _GPU_TOKENS = 320, 8192  # in one call
_CPU_PADDING = 1.15  # beyond this, padding costs more than sharing a call saves
_LEAST_LENGTH = 32


class Encoder:
    """Thread-safe. Gives an unpadded array for each input: tokens × (2 × layers) × width."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.session = open_half(bundle, runtime, "encoder")
        self._turn = turn_taking(runtime)
        # Given enough work, a call on each core beats calls that share the cores.
        self._has_lanes = CORES > 1 and runtime.backend == "onnx" and not runtime.on_gpu
        self._lane = Lazy(lambda: open_half(bundle, runtime, "encoder", threads=1))
        self._pool = ThreadPoolExecutor(CORES, "encode")

    def run(self, inputs: Sequence[NamedArrays]) -> list[Array]:
        groups = list(self._groups([len(x["ids"]) + len(x.get("image", ())) for x in inputs]))
        parts = [[inputs[number] for number in group] for group in groups]
        if self._has_lanes and len(parts) >= 2 * CORES:
            call = partial(_call, self._lane())
            with self._turn:
                outputs = parallel_map(call, parts, self._pool)
        else:
            outputs = list(map(self.run_together, parts))
        found = dict(zip(chain(*groups), chain(*outputs), strict=True))
        return [found[number] for number in range(len(inputs))]

    def run_together(self, inputs: Sequence[NamedArrays]) -> list[Array]:
        """In one call, padded to the longest."""
        with self._turn:
            return _call(self.session, inputs)

    def warm_up(self, lengths: Sequence[int]) -> None:
        """Runs on blank inputs of these numbers of tokens."""
        for length in lengths:
            blank = {
                name: np.zeros((length, *port.shape[2:]), port.dtype)  # type: ignore[type-var]
                for name, port in self.session.inputs.items()
            }
            self.run_together([blank | {"mask": np.ones(length, np.int64)}])

    def _groups(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Inputs of like length."""
        fixed, group = self.session.fixed_shapes, list[int]()
        tokens, padding = (_GPU_TOKENS, 2) if fixed else (_CPU_TOKENS, _CPU_PADDING)
        for number in sorted(range(len(lengths)), key=lengths.__getitem__):
            length = lengths[number]
            if group and (
                length * (len(group) + 1) > tokens or length > padding * lengths[group[0]]
            ):
                yield group
                group = []
            group.append(number)
        if group:
            yield group


def _call(session: Session, inputs: Sequence[NamedArrays]) -> list[Array]:
    batch = stack(inputs)
    if session.fixed_shapes:
        batch = {name: _rounded_up(array, AXES[name]) for name, array in batch.items()}
    outputs = session.run(batch)
    rows = zip(outputs["keys_values"][: len(inputs)], outputs["attended"] != 0, strict=False)
    # A view saves copying megabytes, and will do unless the mask has holes.
    return [own[: mask.sum()] if mask[: mask.sum()].all() else own[mask] for own, mask in rows]


def _rounded_up(array: Array, axis: str) -> Array:
    """More rows repeat the last. A ViT's patches have no mask, and are always as many."""
    longer = array if axis == "patches" else padded(array, [1], _LEAST_LENGTH)
    rounded: Array = longer[np.minimum(np.arange(bucket(len(array))), len(array) - 1)]
    return rounded
