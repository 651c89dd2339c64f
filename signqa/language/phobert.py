"""Text as the piece ids that PhoBERT, or an encoder in its place, expects."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from tokenizers import Tokenizer

from signqa.bundle import read_spec
from signqa.language.phobert_words import compounds
from signqa.text import canonical

_TOKENIZER, _SPEC = "tokenizer.json", "pieces.json"
# Numbers and addresses stay whole. Other punctuation stands alone, as in PhoBERT's training text.
_TOKEN = re.compile(r"\w+(?:(?:[.@/'-]|(?<=\d)[,:](?=\d))\w+)*|\S")


class PieceSpec(BaseModel):
    segmented: bool  # the model was trained on `sinh_viên`, not `sinh viên`
    size: int  # ids from here on have no row in the model
    limit: int  # positions
    start: int
    end: int
    pad: int
    unknown: int


class PieceTokenizer:
    """Thread-safe. Text is lower-cased, since signs are mostly in capitals."""

    def __init__(self, tokenizer: Tokenizer, spec: PieceSpec) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer, self.spec = tokenizer, spec
        self.pad, self.limit = spec.pad, spec.limit

    @classmethod
    def load(cls, file: Callable[[str], Path]) -> Self:
        """`file` finds one of `files` by name, as `Bundle.file` does."""
        spec = read_spec(PieceSpec, file(_SPEC))
        return cls(Tokenizer.from_str(file(_TOKENIZER).read_text("utf-8")), spec)

    def files(self) -> dict[str, bytes]:
        spec = self.spec.model_dump_json()
        return {_TOKENIZER: self._tokenizer.to_str().encode(), _SPEC: spec.encode()}

    def encode(self, text: str) -> list[int]:
        """With the start and end ids, cut to the model's limit."""
        return self.align([[text]])[0]

    def align(self, phrases: Iterable[Sequence[str]]) -> tuple[list[int], list[range]]:
        """The ids of all the phrases' words, and each word's places among them.

        No compound spans two phrases. Its syllables share its places. A word that is past the
        limit has none.
        """
        ids, places = [self.spec.start], []
        for phrase in phrases:
            split = [self._tokens(word) for word in phrase]
            tokens = [token for own in split for token in own]
            spans: list[tuple[int, int]] = []
            for unit in compounds(tokens) if self.spec.segmented else ([t] for t in tokens):
                start = len(ids)
                ids += self.pieces("_".join(unit))[: self.limit - 1 - start]
                spans += [(start, len(ids))] * len(unit)
            for own in split:
                places.append(range(spans[0][0], spans[len(own) - 1][1]) if own else range(0))
                del spans[: len(own)]
        return [*ids, self.spec.end], places

    def pieces(self, text: str) -> list[int]:
        """The text as it stands: no lower-casing, segmenting, start or end."""
        found = self._tokenizer.encode(text, add_special_tokens=False).ids
        spec = self.spec
        reserved = spec.start, spec.end, spec.pad  # a sign that says `</s>` ends nothing
        return [spec.unknown if x >= spec.size or x in reserved else x for x in found]

    def _tokens(self, text: str) -> list[str]:
        text = canonical(text.encode(errors="replace").decode())
        return _TOKEN.findall(text) if self.spec.segmented else text.split()
