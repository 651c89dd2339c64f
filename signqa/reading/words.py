"""Cuts read lines into words, each with a box, a score and the networks' features."""

import re
from collections.abc import Iterator

import numpy as np

from featurestore.records import Reading
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.reading.crops import HEIGHT, extent
from signqa.reading.ctc import Decoded
from signqa.reading.detector import DET_WIDTH
from signqa.reading.orientation import TALL, Candidate
from signqa.reading.recogniser import COLUMN, REC_WIDTH

_REACH = 0.5 * HEIGHT  # how far a word may extend past its outer letters' columns
_ALONG, _ACROSS = np.linspace(0.05, 0.95, 12)[:, None, None], np.linspace(0.1, 0.9, 5)[:, None]


def words_of(reading: Reading, lines: list[Candidate], detector_map: Array) -> Words:
    """`lines` are the reading's, in its order. The map is (channels, rows, columns)."""
    size = np.array([reading.width, reading.height])
    words = [word for line in lines for word in _split(line)]
    quads = np.array([quad for quad, _ in words]).reshape(-1, 4, 2).clip(0, size)
    return Words(
        reading.width,
        reading.height,
        [text for line in reading.lines for text in line.text.split()],
        np.hstack([quads.min(1), quads.max(1)]),
        np.array([read.confidence for _, read in words]),
        np.reshape([_mean_inside(detector_map, quad / size) for quad in quads], (-1, DET_WIDTH)),
        np.reshape([read.features.mean(0) for _, read in words], (-1, REC_WIDTH)),
    )


def _split(line: Candidate) -> Iterator[tuple[Array, Decoded]]:
    """Each word's quad and letters. A word ends at most halfway to the next."""
    width = line.crop.shape[1]
    centres = (line.read.columns + 0.5) * COLUMN
    spans = [word.span() for word in re.finditer(r"\S+", line.read.text)]
    first, last = centres[[a for a, _ in spans]], centres[[b - 1 for _, b in spans]]
    halfway = (last[:-1] + first[1:]) / 2
    starts = np.maximum([0, *halfway], first - _REACH) / width
    ends = np.minimum([*halfway, width], last + _REACH) / width
    length, height = extent(line.quad)
    # Stacked letters run down their box.
    a, b, c, d = line.quad[[0, 3, 2, 1]] if height > TALL * length else line.quad
    for span, start, end in zip(spans, starts, ends, strict=True):
        corners = [a + (b - a) * start, a + (b - a) * end, d + (c - d) * end, d + (c - d) * start]
        yield np.array(corners), line.read.part(*span)


def _mean_inside(features: Array, quad: Array) -> Array:
    """The quad is in fractions of the map's size."""
    a, b, c, d = quad
    top, bottom = a + (b - a) * _ALONG, d + (c - d) * _ALONG
    size = np.array(features.shape[:0:-1])
    x, y = np.minimum((top + (bottom - top) * _ACROSS) * size, size - 1).astype(int).T
    return np.asarray(features[:, y, x].mean((1, 2)))
