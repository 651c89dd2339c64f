"""A photo's text, boxes and features in the forms that the T5 answerers take."""

from itertools import accumulate, pairwise
from math import dist, isqrt

import numpy as np

from featurestore.records import Line, Reading
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.errors import SignqaError

CELLS = 11  # a side of SaL's grid
LAYOUT_STEPS = 1000
_ROW_PIXELS = 500


def fractions(boxes: Array, width: int, height: int) -> Array:
    """Corners as shares of the photo's sides."""
    sides = np.maximum(np.array([width, height] * 2, np.float32), 1)
    shares: Array = (boxes.astype(np.float32).reshape(-1, 4) / sides).clip(0, 1)
    return shares


def word_boxes(reading: Reading, lines: list[Line]) -> Array:
    """For each line, its words' boxes and then its own. Letters are taken to be equally wide."""
    owners, spans = [], []
    for number, line in enumerate(lines):
        ends = list(accumulate((len(word) + 1 for word in line.text.split()), initial=0))
        own = [(a / (ends[-1] - 1), (b - 1) / (ends[-1] - 1)) for a, b in pairwise(ends)]
        spans += [*own, (0, 1)]
        owners += [number] * (len(own) + 1)
    corners = np.array([line.box for line in lines], np.float32).reshape(-1, 4, 1, 2)[owners]
    starts, ends_at = corners[:, [0, 3]], corners[:, [1, 2]]  # of the top and the bottom edge
    along = np.array(spans, np.float32).reshape(-1, 1, 2, 1)
    points = (starts + along * (ends_at - starts)).reshape(-1, 4, 2)
    return fractions(np.hstack([points.min(1), points.max(1)]), reading.width, reading.height)


def tallest_lines(lines: list[Line], sizes: list[int], limit: int) -> list[Line]:
    """The lines that fit in `limit` tokens, in their order. Small print goes first."""
    if sum(sizes) <= limit:
        return lines
    kept: set[int] = set()
    for number in sorted(range(len(lines)), key=lambda n: -dist(*lines[n].box[::3])):
        if sizes[number] <= limit or not kept:
            kept.add(number)
            limit -= sizes[number]
    return [lines[number] for number in sorted(kept)]


def layout(boxes: Array) -> Array:
    """LaTr's six numbers for each box: its corners, width and height in thousandths."""
    corners = boxes.astype(np.float64) * LAYOUT_STEPS
    sides = (corners[:, 2:] - corners[:, :2]).clip(0)
    return np.hstack([corners, sides]).astype(np.int64)


def cells(boxes: Array) -> Array:
    """The number of the grid cell that holds each box's centre."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    column, row = np.minimum(centres * CELLS, CELLS - 1).astype(np.int64).T
    numbers: Array = column * CELLS + row
    return numbers


def pooled(tokens: Array, grid: int | None) -> Array:
    """A ViT's class token, then its patches averaged to `grid` a side."""
    tokens, side = tokens.astype(np.float32), isqrt(len(tokens) - 1)
    if not grid:
        return tokens if grid is None else tokens[:1]
    if side * side != len(tokens) - 1 or side < grid:
        raise SignqaError(f"the ViT's {len(tokens) - 1} patches make no grid of {grid} by {grid}")
    if side == grid:
        return tokens
    bands = np.array_split(tokens[1:].reshape(side, side, -1), grid)
    means = [cell.mean((0, 1)) for band in bands for cell in np.array_split(band, grid, 1)]
    return np.stack([tokens[0], *means])


def published_order(words: Words) -> list[int]:
    """VisionReader's order: bands 500 pixels deep, each by distance from its first word."""
    boxes, order = words.boxes.tolist(), list[int]()
    left = list(range(len(boxes)))
    while left:
        x, y, _, bottom = boxes[min(left, key=lambda n: boxes[n][0] + boxes[n][1])]
        band = [n for n in left if abs(boxes[n][1] - y) <= abs(bottom - y) / 2 + _ROW_PIXELS]
        order += sorted(band or left, key=lambda n: dist(boxes[n][:2], (x, y)))
        left = sorted({*left} - {*order})
    return order
