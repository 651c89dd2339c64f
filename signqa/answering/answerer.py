"""Answers questions about readings, in two stages that each take a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from featurestore.records import Reading
from signqa.answering.calibration import CALIBRATION, Calibration
from signqa.answering.context import Context, context_of
from signqa.answering.decoding import Scores, decode
from signqa.answering.inputs import InputBuilder
from signqa.answering.prediction import Prediction
from signqa.bundle import Bundle
from signqa.features import Needs
from signqa.graph import Graph
from signqa.runtime import AUTO, Runtime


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
        self._graph = Graph(files.graph(runtime), runtime)

    def encode(self, queries: Sequence[tuple[Reading, str]]) -> list[Encoded]:
        contexts = [context_of(reading) for reading, _ in queries]
        windows = [
            self._inputs.windows(context, question)
            for context, (_, question) in zip(contexts, queries, strict=True)
        ]
        outputs = iter(self._graph.run([window.feed for own in windows for window in own]))
        return [
            Encoded(context, [Scores(window, *next(outputs)) for window in own])
            for context, own in zip(contexts, windows, strict=True)
        ]

    def decode(self, encoded: Sequence[Encoded]) -> list[Prediction]:
        return [decode(item.context, item.windows, self._calibration) for item in encoded]

    def answer(self, queries: Sequence[tuple[Reading, str]]) -> list[Prediction]:
        return self.decode(self.encode(queries))
