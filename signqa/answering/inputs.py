"""Lays a question and a window of a photo's words out as the model's input, a position a word."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from signqa.answering.context import LINE_FEATURES, WORD_FEATURES, Context
from signqa.colours import PALETTE
from signqa.graph import Array
from signqa.text import strip_marks, words

TOKENIZER = "tokenizer.json"
SPECIAL_PIECES = ("<pad>", "<s>", "</s>", "<unk>")
PIECES = 4  # a word's embedding pools its first few pieces
_MATCH_FEATURES = 6
FEATURES = _MATCH_FEATURES + WORD_FEATURES + LINE_FEATURES
WINDOW = 112
_OVERLAP = 32
_LENGTH_STEP = 4
# A word with other marks may be misread, or may be another word: quán is not quận.
_OTHER_MARKS = 0.35
_START, _SEPARATOR = (1, 0, 0, 0), (2, 0, 0, 0)


@dataclass(frozen=True)
class Window:
    """The context's words in `covers` start at position `offset` of the arrays."""

    pieces: Array
    features: Array
    offset: int
    covers: range

    @property
    def feed(self) -> dict[str, Array]:
        return {"pieces": self.pieces, "features": self.features}


class InputBuilder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        @lru_cache(maxsize=65536)
        def pieces(word: str) -> tuple[int, ...]:
            return (*tokenizer.encode(word).ids, *[0] * PIECES)[:PIECES]

        self._pieces = pieces

    def windows(self, context: Context, question: str) -> list[Window]:
        """Overlapping windows that cover every word."""
        count = len(context.words)
        return [
            self.window(context, question, range(start, min(start + WINDOW, count)))
            for start in range(0, max(count - _OVERLAP, 1), WINDOW - _OVERLAP)
        ]

    def window(self, context: Context, question: str, covers: range) -> Window:
        # People type the question mark or leave it out, and mean the same.
        asked = words(question.rstrip(" ?.!"))
        shown = context.words[covers.start : covers.stop]
        offset = len(asked) + 2
        end = offset + len(shown)
        length = -(-end // _LENGTH_STEP) * _LENGTH_STEP
        pieces = np.zeros((length, PIECES), np.int64)
        pieces[:end] = [
            _START,
            *map(self._pieces, asked),
            _SEPARATOR,
            *(self._pieces(word.text) for word in shown),
        ]
        written = [word.text for word in shown]
        if all(word.isascii() for word in asked):
            written = [word.bare for word in shown]
        features = np.zeros((length, FEATURES), np.float32)
        features[1 : offset - 1, 1:3] = _matches(asked, written)
        if shown:
            own, lines = features[offset:end], np.array([word.line for word in shown])
            own[:, 0] = 1
            own[:, 1:3] = _matches(written, asked)
            own[:, 3] = np.tanh(np.bincount(lines, own[:, 1])[lines] / 2)
            if context.features[:, WORD_FEATURES].any():
                named = _colours_named(asked)
                own[:, 4:6] = [[key in named for key in context.colours[n]] for n in lines]
            own[:, _MATCH_FEATURES:] = context.features[covers.start : covers.stop]
        return Window(pieces, features, offset, covers)


def _matches(these: list[str], those: list[str]) -> Array:
    """For each of these words: whether those hold it, and whether with one of its neighbours."""
    bare = [strip_marks(word) for word in those]
    pairs = set(pairwise(bare))
    paired = [False, *(pair in pairs for pair in pairwise(map(strip_marks, these))), False]
    rows = [
        (
            word.isalnum() * (1.0 if word in those else _OTHER_MARKS * (strip_marks(word) in bare)),
            paired[i] or paired[i + 1],
        )
        for i, word in enumerate(these)
    ]
    return np.array(rows, np.float32).reshape(-1, 2)


def _colours_named(asked: list[str]) -> set[str]:
    """Plain `xanh` names both green and blue."""
    text = f" {' '.join(asked)} "
    spell = strip_marks if text.isascii() else str
    named = {k for k, (name, _) in PALETTE.items() if f" {spell(name)} " in text or k in asked}
    return named | {"green", "blue"} if "xanh" in asked and not named & {"green", "blue"} else named
