"""A reading as the answerer sees it: a row of words, each with its look and its place."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from featurestore.records import Line, Reading
from signqa.answering.layout import describe_lines
from signqa.answering.shapes import WORD_FEATURES, describe_words
from signqa.backends.graph import Array
from signqa.language.colours import colour_key
from signqa.text import canonical, strip_marks, word_spans


@dataclass(frozen=True, slots=True)
class Word:
    """`start` and `end` are offsets in the text of line number `line`."""

    text: str
    bare: str
    line: int
    start: int
    end: int


@dataclass(frozen=True)
class Context:
    """`features` has a row per word; `colours` names each line's letters and background."""

    lines: tuple[Line, ...]
    words: list[Word]
    features: Array
    relations: Array  # between lines
    colours: list[tuple[str, str]]

    def quote(self, first: int, last: int) -> str:
        """The text from one word through another, as the sign spells it."""
        start, end = self.words[first], self.words[last]
        texts = [line.text for line in self.lines[start.line : end.line + 1]]
        texts[-1] = texts[-1][: end.end]
        return " ".join(texts)[start.start :]


@lru_cache(maxsize=256)
def context_of(reading: Reading) -> Context:
    """Cached, as a photo's questions tend to come together."""
    words = [
        Word(text, strip_marks(text), number, start, end)
        for number, line in enumerate(reading.lines)
        for start, end in word_spans(line.text)
        for text in [canonical(line.text[start:end])]
    ]
    layout, relations = describe_lines(reading)
    shapes = np.reshape([*describe_words([x.text for x in reading.lines])], (-1, WORD_FEATURES))
    features = np.hstack([shapes, layout[[word.line for word in words]]], dtype=np.float32)
    colours = [(colour_key(x.text_colour), colour_key(x.background_colour)) for x in reading.lines]
    return Context(reading.lines, words, features, relations, colours)
