"""Runs a T5's encoder, whose output is the keys and values that the decoder attends to."""

from collections.abc import Iterator, Sequence

import numpy as np

from signqa.buckets import bucket
from signqa.bundle import Bundle
from signqa.generating.device import open_half, turn_taking
from signqa.generating.inputs import AXES, NamedArrays, stack
from signqa.graph import Array
from signqa.runtime import Runtime

_CPU_TOKENS, _GPU_TOKENS = 320, 8192  # in one call
_CPU_PADDING = 1.15  # beyond this, padding costs more than sharing a call saves
_LEAST_LENGTH = 32


class Encoder:
    """Thread-safe. Gives an unpadded array for each input: tokens × (2 × layers) × width."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.session = open_half(bundle, runtime, "encoder")
        self._turn = turn_taking(runtime)

    def run(self, inputs: Sequence[NamedArrays]) -> list[Array]:
        found: dict[int, Array] = {}
        for group in self._groups([len(x["ids"]) + len(x.get("image", ())) for x in inputs]):
            found.update(zip(group, self.run_together([inputs[n] for n in group]), strict=True))
        return [found[number] for number in range(len(inputs))]

    def run_together(self, inputs: Sequence[NamedArrays]) -> list[Array]:
        """In one call, padded to the longest."""
        batch = stack(inputs)
        if self.session.fixed_shapes:
            batch = {name: _rounded_up(array, AXES[name]) for name, array in batch.items()}
        with self._turn:
            outputs = self.session.run(batch)
        rows = zip(outputs["keys_values"][: len(inputs)], outputs["attended"], strict=False)
        return [entries[attended != 0] for entries, attended in rows]

    def warm_up(self, lengths: Sequence[int]) -> None:
        """Runs on blank inputs of these numbers of tokens."""
        for length in lengths:
            blank = {
                name: np.zeros((length, *port.shape[2:]), port.dtype)  # type: ignore[arg-type]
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


def _rounded_up(array: Array, axis: str) -> Array:
    """More rows repeat the last. A ViT's patches have no mask, and are always as many."""
    count, length, *rest = array.shape
    wanted = length if axis == "patches" else bucket(length, _LEAST_LENGTH)
    longer = np.pad(array, [(0, 0), (0, wanted - length), *[(0, 0)] * len(rest)])
    return longer[np.minimum(np.arange(bucket(count)), count - 1)]
