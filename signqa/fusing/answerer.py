"""Answers general questions from a photo's stored ViT layers."""

from collections.abc import Sequence
from pathlib import Path

from signqa.answering.prediction import Prediction
from signqa.bundle import Bundle
from signqa.features import Needs, Query
from signqa.fusing.inputs import InputBuilder
from signqa.graph import Graph
from signqa.runtime import AUTO, Runtime


class FusingAnswerer:
    """Thread-safe. It reads no text, so its answers have no evidence."""

    def __init__(self, bundle: Path, runtime: Runtime = AUTO) -> None:
        files = Bundle("answerer", bundle)
        self.fingerprint = files.fingerprint({})
        self.needs: Needs = files.manifest.needs or {}
        self._inputs = InputBuilder.load(files.file)
        self._graph = Graph(files.graph(runtime), runtime)

    def answer(self, queries: Sequence[Query]) -> list[Prediction]:
        outputs = self._graph.run([self._inputs.build(*query) for query in queries])
        answers = self._inputs.spec.answers
        return [Prediction(answers[own.argmax()], float(own.max()), ()) for [own] in outputs]
