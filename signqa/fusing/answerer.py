"""Answers general questions from a photo's stored ViT layers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from signqa.answering.prediction import Prediction
from signqa.backends.buckets import bucket
from signqa.backends.graph import Array, Graph
from signqa.bundle import Bundle
from signqa.features import Needs, Query
from signqa.fusing.inputs import InputBuilder
from signqa.runtime import AUTO, Runtime

_SHORTEST = 16


class FusingAnswerer:
    """Thread-safe. It reads no text, so its answers have no evidence."""

    def __init__(self, bundle: Path, runtime: Runtime = AUTO) -> None:
        files = Bundle("answerer", bundle)
        self.fingerprint = files.fingerprint({})
        self.needs: Needs = files.manifest.needs or {}
        self._inputs = InputBuilder.load(files.file)
        self._graph = Graph(files.graph(runtime), runtime)

    def answer(self, queries: Sequence[Query]) -> list[Prediction]:
        outputs = self._graph.run([self._padded(self._inputs.build(*query)) for query in queries])
        answers = self._inputs.spec.answers
        return [Prediction(answers[own.argmax()], float(own.max()), ()) for [own] in outputs]

    def warm_up(self) -> None:
        spec = self._inputs.spec
        layers = np.zeros((len(spec.pairs), spec.image_tokens, spec.image_width), np.float16)
        questions = (self._inputs.tokenizer.encode("a " * words) for words in (8, 24))
        self._graph.warm_up(
            [self._padded({"ids": np.array(x), "layers": layers}) for x in questions]
        )

    def _padded(self, feed: dict[str, Array]) -> dict[str, Array]:
        """For a GPU, to one of a few lengths. The model masks padding."""
        if not self._graph.fixed_shapes:
            return feed
        ids, tokenizer = feed["ids"], self._inputs.tokenizer
        spare = min(bucket(len(ids), _SHORTEST), tokenizer.limit) - len(ids)
        return feed | {"ids": np.pad(ids, (0, spare), constant_values=tokenizer.pad)}
