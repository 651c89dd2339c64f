"""Lays a question and a window of a photo's words out as the model's input, a position a word."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from rapidfuzz import fuzz, process
from tokenizers import Tokenizer

from signqa.answering.context import Context
from signqa.answering.layout import LINE_FEATURES, LINE_RELATIONS
from signqa.answering.shapes import WORD_FEATURES
from signqa.answering.spelling import spell_out
from signqa.backends.graph import Array
from signqa.bundle import Bundle
from signqa.language.colours import PALETTE
from signqa.language.syllables import SYLLABLES, SyllableModel
from signqa.lazy import Lazy
from signqa.text import CACHED_WORDS, strip_marks

TOKENIZER = "tokenizer.json"
SPECIAL_PIECES = ("<pad>", "<s>", "</s>", "<unk>")
PIECES = 4  # a word's embedding pools its first few pieces
_MATCH_FEATURES = 7
FEATURES = _MATCH_FEATURES + WORD_FEATURES + LINE_FEATURES
_WORD_RELATIONS = 5
RELATIONS = _WORD_RELATIONS + LINE_RELATIONS
WINDOW = 112
_OVERLAP = 32
_LENGTH_STEP = 4
_ALIKE = 80  # percent of letters: Jetstar is like Jetstart, but tên is not like tiền
_LEGIBLE = re.compile("[A-Za-z0-9]")
_START, _SEPARATOR = (1, 0, 0, 0), (2, 0, 0, 0)


@dataclass(frozen=True)
class Window:
    """The context's words in `covers` start at position `offset` of the arrays."""

    pieces: Array
    features: Array
    relations: Array  # for each relation, which positions stand in it to which
    offset: int
    covers: range

    @property
    def feed(self) -> dict[str, Array]:
        return {"pieces": self.pieces, "features": self.features, "relations": self.relations}


class InputBuilder:
    def __init__(self, tokenizer: Tokenizer, syllables: Callable[[], SyllableModel]) -> None:
        """Only a question without diacritics calls for `syllables`."""

        @lru_cache(maxsize=CACHED_WORDS)
        def pieces(word: str) -> tuple[int, ...]:
            return (*tokenizer.encode(word).ids, *[0] * PIECES)[:PIECES]

        self._pieces = pieces
        self.tokenizer = tokenizer
        self.syllables = Lazy(syllables)

    @classmethod
    def load(cls, bundle: Bundle) -> "InputBuilder":
        tokenizer = Tokenizer.from_file(str(bundle.file(TOKENIZER)))
        return cls(tokenizer, partial(SyllableModel.parse, bundle.file(SYLLABLES).read_bytes()))

    def windows(self, context: Context, question: str) -> list[Window]:
        """Overlapping windows that cover every word; none for a question in another script."""
        if not _LEGIBLE.search(strip_marks(question)):
            return []
        asked, count = spell_out(question, context, self.syllables), len(context.words)
        return [
            self._lay_out(context, asked, range(start, min(start + WINDOW, count)))
            for start in range(0, max(count - _OVERLAP, 1), WINDOW - _OVERLAP)
        ]

    def window(self, context: Context, question: str, covers: range) -> Window:
        return self._lay_out(context, spell_out(question, context, self.syllables), covers)

    def _lay_out(self, context: Context, asked: list[str], covers: range) -> Window:
        shown = context.words[covers.start : covers.stop]
        offset = len(asked) + 2
        theirs, own = slice(1, offset - 1), slice(offset, offset + len(shown))
        length = -(-own.stop // _LENGTH_STEP) * _LENGTH_STEP
        pieces = np.zeros((length, PIECES), np.int64)
        pieces[: own.stop] = [
            _START,
            *map(self._pieces, asked),
            _SEPARATOR,
            *(self._pieces(word.text) for word in shown),
        ]
        lines = np.array([word.line for word in shown], int)
        matches = _matches(asked, [word.text for word in shown])

        features = np.zeros((length, FEATURES), np.float32)
        features[own, 0] = 1
        features[theirs, 1:4], features[own, 1:4] = matches.any(2).T, matches.any(1).T
        features[own, 4] = np.tanh(np.bincount(lines, features[own, 1:4].sum(1))[lines] / 5)
        if context.features[:, WORD_FEATURES].any() and (named := _colours_named(asked)) and shown:
            features[own, 5:7] = [[key in named for key in context.colours[n]] for n in lines]
        features[own, _MATCH_FEATURES:] = context.features[covers.start : covers.stop]

        relations = np.zeros((RELATIONS, length, length), np.uint8)
        relations[:2, theirs, own] = matches[1:]
        relations[:2, own, theirs] = matches[1:].transpose(0, 2, 1)
        later = np.triu(lines == lines[:, None], 1)
        relations[2, own, own], relations[3, own, own] = later, later.T
        # From a word to the question's word that comes after the one its forerunner repeats:
        # that is where `gì` stands in `dạy gì` when the sign says `dạy cắm hoa`.
        relations[4, offset + 1 : own.stop, 2:offset] = matches[1, :, :-1].T
        relations[_WORD_RELATIONS:, own, own] = context.relations[:, lines][:, :, lines]
        return Window(pieces, features, relations, offset, covers)


def _matches(asked: list[str], shown: list[str]) -> Array:
    """For each pair of words: whether they are the same, alike, and alike beside another pair.

    A word with other marks is only alike: it may be misread, but quán is not quận.
    """
    matches = np.zeros((3, len(asked), len(shown)), bool)
    same, alike, paired = matches
    bare = [[*map(strip_marks, words)] for words in (asked, shown)]
    alike[:] = process.cdist(*bare, scorer=fuzz.ratio) > _ALIKE
    alike[[not word.isalnum() for word in asked]] = False
    for row, column in zip(*alike.nonzero(), strict=True):
        same[row, column] = asked[row] == shown[column]
    both = alike[1:, 1:] & alike[:-1, :-1]
    paired[1:, 1:] = both
    paired[:-1, :-1] |= both
    return matches


def _colours_named(asked: list[str]) -> set[str]:
    """Plain `xanh` names both green and blue."""
    text = f" {' '.join(asked)} "
    named = {key for key, (name, _) in PALETTE.items() if f" {name} " in text or key in asked}
    return named | {"green", "blue"} if "xanh" in asked and not named & {"green", "blue"} else named
