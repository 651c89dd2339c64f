"""Joins words into lines in reading order, which is what the default answerer takes."""

import cv2
import numpy as np
import shapely

from featurestore.records import Line, Reading
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.language.colours import UNSEEN
from signqa.reading.crops import cut
from signqa.reading.order import reading_order
from signqa.reading.paint import measure_colours

_LONG = 1.5  # a word this much longer than it is high shows which way it runs
_STEEP = np.sin(np.radians(60))
# In heights of the two words.
_MAX_GAP, _MAX_OVERLAP, _MAX_STEP = 1.3, 0.7, 0.55
_MAX_GROWTH = 1.9
_PAINT_MARGIN = 0.15  # of a line's height: its colours are told apart by what lies at the edge


def in_lines(
    words: Words, image: Array | None = None, one_line: bool = False
) -> tuple[Reading, Words]:
    """The reading, and the words in its order. Words without polygons go by their boxes."""
    if not words.texts:
        return Reading(words.width, words.height, ()), words
    corners = words.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    shapes = [np.asarray(shape, np.float32) for shape in words.polygons or corners]
    directions = _directions(shapes, words.texts)
    quads = np.array(list(map(_quad, shapes, directions)))
    leftmost = np.argsort(words.boxes[:, 0], kind="stable").tolist()
    chains = [leftmost] if one_line else _chains(quads, directions)
    outlines = [_line_quad(chain, quads, directions) for chain in chains]
    order = reading_order(outlines)
    lines = tuple(_line(words, chains[i], outlines[i], image) for i in order)
    rows = [row for i in order for row in chains[i]]
    return Reading(words.width, words.height, lines), words.take(rows)


def _directions(shapes: list[Array], texts: list[str]) -> Array:
    """The way that each word runs. A short word runs like the nearest long one."""
    boxes = np.array([cv2.boxPoints(cv2.minAreaRect(shape)) for shape in shapes])
    sides = np.diff(boxes[:, :3], axis=1)
    lengths = np.linalg.norm(sides, axis=2) + 1e-6
    along = sides[range(len(sides)), lengths.argmax(1)] / lengths.max(1, keepdims=True)
    steep = np.abs(along[:, 1]) > _STEEP
    # Left to right, or else downwards. One or two letters are tall without running down.
    along *= np.where(np.where(steep, along[:, 1], along[:, 0]) < 0, -1, 1)[:, None]
    letters = np.array([len(text) for text in texts])
    sure = (lengths.max(1) > _LONG * lengths.min(1)) & (letters > np.where(steep, 3, 1))
    guides = np.flatnonzero(sure & ~steep)
    if not len(guides):
        return np.asarray(np.where(sure[:, None], along, (1.0, 0.0)))
    centres = shapely.points(boxes.mean(1))
    nearest = guides[shapely.STRtree(centres[guides]).nearest(centres)]
    return np.asarray(np.where(sure[:, None], along, along[nearest]))


def _quad(points: Array, direction: Array) -> Array:
    """The smallest rectangle along `direction` around the points, from the text's top left."""
    axes = np.array([direction, (-direction[1], direction[0])])
    level = points @ axes.T
    (left, top), (right, bottom) = level.min(0), level.max(0)
    return np.asarray([(left, top), (right, top), (right, bottom), (left, bottom)] @ axes)


def _chains(quads: Array, directions: Array) -> list[list[int]]:
    """Links each word to at most one next word, the best fitting pairs first."""
    chains = [[word] for word in range(len(quads))]  # by word, the chain that it is in
    for a, b in _neighbours(quads, directions):
        first, second = chains[a], chains[b]
        if first is not second and first[-1] == a and second[0] == b:
            first += second
            for word in second:
                chains[word] = first
    return [chain for word, chain in enumerate(chains) if chain[0] == word]


def _neighbours(quads: Array, directions: Array) -> Array:
    """The pairs of words of which the second could follow the first, best first."""
    lengths, heights = (np.linalg.norm(quads[:, i] - quads[:, 0], axis=1) + 1e-6 for i in (1, 3))
    centres, runs = quads.mean(1), directions * lengths[:, None]
    # No pair can fit unless these squares meet, so most pairs are never looked at.
    reach = (lengths + (_MAX_GAP + _MAX_STEP) * heights)[:, None] / 2
    squares = shapely.box(*(centres - reach).T, *(centres + reach).T)
    a, b = pairs = shapely.STRtree(squares).query(squares)
    along = runs[a] + runs[b]  # the longer word of a pair has more say
    along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
    offsets = centres[b] - centres[a]
    height = (heights[a] + heights[b]) / 2
    ahead = (offsets * along).sum(1)
    gap = (ahead - (lengths[a] + lengths[b]) / 2) / height
    step = np.abs(offsets[:, 0] * along[:, 1] - offsets[:, 1] * along[:, 0]) / height
    growth = np.abs(np.log(heights[a] / heights[b]))
    fits = (ahead > 0) & (gap > -_MAX_OVERLAP) & (gap < _MAX_GAP) & (step < _MAX_STEP)
    fits &= (growth < np.log(_MAX_GROWTH)) & ((directions[a] * directions[b]).sum(1) > _STEEP)
    order = np.lexsort((b, a, np.abs(gap) + 3 * step + growth))
    return np.asarray(pairs.T[order[fits[order]]])


def _line_quad(chain: list[int], quads: Array, directions: Array) -> Array:
    """Along the first word, or from it to the last, whichever fits more tightly."""
    span = quads[chain[-1]].mean(0) - quads[chain[0]].mean(0)
    ways = [directions[chain[0]], *([span / np.linalg.norm(span)] if span.any() else [])]
    fitted = [_quad(quads[chain].reshape(-1, 2), way).astype(np.float32) for way in ways]
    return min(fitted, key=cv2.contourArea)


def _line(words: Words, chain: list[int], quad: Array, image: Array | None) -> Line:
    colours = UNSEEN
    if image is not None:
        margin = _PAINT_MARGIN * (quad[3] - quad[0]) + 1e-3
        colours = measure_colours(cut(image, quad + np.outer([-1, -1, 1, 1], margin)))
    a, b, c, d = (
        (round(x), round(y)) for x, y in quad.clip(0, (words.width, words.height)).tolist()
    )
    text = " ".join(words.texts[row] for row in chain)
    return Line(text, (a, b, c, d), round(float(words.scores[chain].mean()), 4), *colours)
