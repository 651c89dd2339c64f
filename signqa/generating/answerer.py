"""Answers with a T5. Its two halves may run in different processes."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from featurestore.records import Line
from signqa.answerers import DeferredAnswerer, OnText
from signqa.answering.prediction import Prediction
from signqa.backends.graph import Array
from signqa.bundle import Bundle
from signqa.features import Query
from signqa.generating.beams import Beams
from signqa.generating.drafts import Drafter
from signqa.generating.encoder import Encoder
from signqa.generating.evidence import evidence_for
from signqa.generating.greedy import Greedy
from signqa.generating.inputs import InputBuilder
from signqa.generating.loop import DecodingLoop
from signqa.lazy import Lazy
from signqa.runtime import AUTO, Runtime

_WARM_LENGTHS = 32, 64, 128
_WARM_BATCHES = 1, 2, 4, 8, 16, 32


@dataclass(frozen=True, eq=False)
class Encoded:
    """The cross-attention keys and values of the input's tokens, and the photo's text."""

    keys_values: Array
    lines: tuple[Line, ...]


class GenerativeAnswerer(DeferredAnswerer):
    """Each half loads its graph on first use."""

    def __init__(
        self, path: Path, runtime: Runtime = AUTO, beams: int = 1, *, drafts: bool = True
    ) -> None:
        bundle = Bundle("answerer", path)
        self.fingerprint = bundle.fingerprint({"beams": beams})
        self.needs = bundle.manifest.needs or {}
        self.inputs = InputBuilder.load(bundle.file)
        self.beams, self.drafts = beams, drafts and self.inputs.spec.ocr
        self.encoder = Lazy(lambda: Encoder(bundle, runtime))
        self.loop = Lazy(lambda: DecodingLoop(bundle, runtime))

    def encode(self, queries: Sequence[Query]) -> list[Encoded]:
        found = self.encoder().run([self.inputs.build(*query) for query in queries])
        return [Encoded(own, photo.lines) for own, (photo, _) in zip(found, queries, strict=True)]

    def submit(self, encoded: Encoded, on_text: OnText | None = None) -> Future[Prediction]:
        search, said = self._search(encoded.lines), list[str]()

        def tell(words: list[str]) -> None:
            for word in words[len(said) :]:
                if on_text:
                    on_text(f" {word}" if said else word)
                said.append(word)

        def progress() -> None:
            # The next token may yet change the last word, by adding a mark to its letter.
            if on_text:
                tell(self.inputs.decode(search.tokens).split()[:-1])

        def prediction() -> Prediction:
            answer = self.inputs.decode(search.tokens)
            tell(answer.split())
            evidence = evidence_for(answer, encoded.lines)
            return Prediction(answer or None, math.exp(min(search.score, 0)), evidence)

        return self.loop().submit(encoded.keys_values, search, prediction, progress)

    def generate(self, encoded: Encoded) -> Future[Greedy | Beams]:
        """`submit`, for the finished search: its tokens, and its counts of steps and drafts."""
        search = self._search(encoded.lines)
        return self.loop().submit(encoded.keys_values, search, lambda: search)

    def load_encoder(self) -> None:
        encoder = self.encoder()
        encoder.warm_up(_WARM_LENGTHS if encoder.session.fixed_shapes else [8])

    def load_decoder(self) -> None:
        loop, start, eos = self.loop(), self.inputs.pad, self.inputs.eos
        fixed = loop.session.fixed_shapes
        for length in _WARM_LENGTHS if fixed else [8]:
            for count in _WARM_BATCHES if fixed else [1]:
                searches = [Greedy(start, eos, 3) for _ in range(count)]
                for future in [loop.submit(loop.blank_source(length), x, bool) for x in searches]:
                    future.result()

    def warm_up(self) -> None:
        self.load_encoder()
        self.load_decoder()

    def _search(self, lines: Sequence[Line]) -> Greedy | Beams:
        inputs = self.inputs
        ends = inputs.pad, inputs.eos, inputs.spec.answer_tokens
        if self.beams > 1:
            return Beams(*ends, self.beams)
        if not self.drafts:
            return Greedy(*ends)
        texts = [line.text for line in lines]
        if not inputs.spec.lowercase:  # signs shout, and answers often do not
            texts += [text.lower() for text in texts if text.isupper()]
        return Greedy(*ends, Drafter(list(map(inputs.encode, texts))))
