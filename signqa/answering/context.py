"""A reading as the answerer sees it: a row of words, each with its look and its place."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from featurestore.records import Line, Reading
from signqa.colours import colour_key
from signqa.graph import Array
from signqa.text import canonical, strip_marks, word_spans

WORD_FEATURES, LINE_FEATURES = 9, 12
_PHONE_LIKE = re.compile(r"\d(?:[ .()-]{0,2}\d){6,}")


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
    words, rows = [], []
    for number, (line, layout) in enumerate(zip(reading.lines, _layout(reading), strict=True)):
        phones = [range(*match.span()) for match in _PHONE_LIKE.finditer(line.text)]
        for start, end in word_spans(line.text):
            written = line.text[start:end]
            text = canonical(written)
            words.append(Word(text, strip_marks(text), number, start, end))
            look = [
                start == 0,
                end == len(line.text),
                line.text[start - 1 : start].strip() != "",
                line.text[end : end + 1].strip() != "",
                written.isupper(),
                written[0].isupper(),
                written.isdigit(),
                written.isdigit() * math.log(len(written)),
                any(start in phone for phone in phones),
            ]
            rows.append([*look, *layout])
    features = np.array(rows, np.float32).reshape(-1, WORD_FEATURES + LINE_FEATURES)
    colours = [(colour_key(x.text_colour), colour_key(x.background_colour)) for x in reading.lines]
    return Context(reading.lines, words, features, colours)


def _layout(reading: Reading) -> list[list[float]]:
    """A row per line. Training text that has no boxes has a photo of no size, and gets zeros."""
    if not (reading.width and reading.lines):
        return [[0.0] * LINE_FEATURES for _ in reading.lines]
    boxes = np.array([line.box for line in reading.lines], float)
    centres = boxes.mean(1)
    heights = np.linalg.norm(boxes[:, 3] - boxes[:, 0], axis=1).clip(1)
    lengths = np.linalg.norm(boxes[:, 1] - boxes[:, 0], axis=1).clip(1)
    # Each line against the one before it: a gap or a new background means another sign.
    low, high = boxes.min(1), boxes.max(1)
    gaps = np.maximum(low - np.roll(high, 1, 0), np.roll(low, 1, 0) - high).max(1).clip(0)
    grounds = np.array([line.background_colour for line in reading.lines], float)
    inks = np.array([line.text_colour for line in reading.lines], float)
    columns = [
        np.ones(len(boxes)),
        *(4 * (centres / (reading.width, reading.height) - 0.5)).T,
        2 * heights / heights.max() - 1,
        heights == heights.max(),
        2 * np.sqrt(heights * lengths / (heights * lengths).max()) - 1,
        np.tanh(gaps / np.maximum(heights, np.roll(heights, 1))),
        np.tanh(np.log(heights / np.roll(heights, 1))),
        np.tanh(np.log(heights / np.roll(heights, -1))),
        np.abs(centres[:, 1] - np.roll(centres[:, 1], 1)) < heights / 2,
        np.tanh(np.linalg.norm(grounds - np.roll(grounds, 1, 0), axis=1) / 100),
        np.tanh(np.linalg.norm(inks - np.roll(inks, 1, 0), axis=1) / 100),
    ]
    return list(np.stack(columns, 1).tolist())
