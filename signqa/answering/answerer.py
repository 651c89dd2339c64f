"""Answers questions about readings, in two stages that each take a batch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from featurestore.records import Reading
from signqa.answering.calibration import CALIBRATION, Calibration
from signqa.answering.context import Context, context_of
from signqa.answering.decoding import Scores, decode
from signqa.answering.inputs import InputBuilder, Window
from signqa.answering.prediction import Prediction
from signqa.backends.buckets import padded
from signqa.backends.graph import Array, Graph
from signqa.bundle import Bundle
from signqa.features import Needs
from signqa.runtime import AUTO, Runtime

_LENGTH_AXES = {"pieces": (0,), "features": (0,), "relations": (1, 2)}
_SHORTEST = 32


@dataclass(frozen=True)
class Encoded:
    context: Context
    windows: list[Scores]


class Answerer:
    """Thread-safe. An answer does not depend on what it is batched with."""

    def __init__(self, bundle: Path | None = None, runtime: Runtime = AUTO) -> None:
        files = Bundle("answerer", bundle)
        self.fingerprint = files.fingerprint({})
        self.needs: Needs = {}
        self._inputs = InputBuilder.load(files)
        self._calibration = Calibration.model_validate_json(files.file(CALIBRATION).read_bytes())
        # The graph loads while the caller reads its first photo.
        self._loading = ThreadPoolExecutor(1, "load").submit(Graph, files.graph(runtime), runtime)

    @cached_property
    def _graph(self) -> Graph:
        return self._loading.result()

    def encode(self, queries: Sequence[tuple[Reading, str]]) -> list[Encoded]:
        contexts = [context_of(reading) for reading, _ in queries]
        windows = [
            self._inputs.windows(context, question)
            for context, (_, question) in zip(contexts, queries, strict=True)
        ]
        outputs = iter(self._graph.run([self._feed(window) for own in windows for window in own]))
        return [
            Encoded(context, [Scores(window, *next(outputs)) for window in own])
            for context, own in zip(contexts, windows, strict=True)
        ]

    def warm_up(self) -> None:
        empty = context_of(Reading(1, 1, ()))
        lengths = [_SHORTEST, 2 * _SHORTEST, 4 * _SHORTEST, 8 * _SHORTEST]
        windows = [self._inputs.window(empty, "a " * (n - 8), range(0)) for n in lengths]
        self._graph.warm_up([self._feed(window) for window in windows], largest=64)

    def decode(self, encoded: Sequence[Encoded]) -> list[Prediction]:
        return [decode(item.context, item.windows, self._calibration) for item in encoded]

    def answer(self, queries: Sequence[tuple[Reading, str]]) -> list[Prediction]:
        return self.decode(self.encode(queries))

    def _feed(self, window: Window) -> dict[str, Array]:
        """For a GPU, padded to one of a few lengths. The model masks padding."""
        if not self._graph.fixed_shapes:
            return window.feed
        return {name: padded(x, _LENGTH_AXES[name], _SHORTEST) for name, x in window.feed.items()}
