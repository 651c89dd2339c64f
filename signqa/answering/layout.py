"""Where a photo's lines lie and how they look, alone and against one another."""

import numpy as np

from featurestore.records import Reading
from signqa.backends.graph import Array
from signqa.reading.order import gaps_between, heights_of, levelled, sign_numbers

LINE_FEATURES, LINE_RELATIONS = 17, 8
_SAME_PAINT = 60  # a distance in RGB


def describe_lines(reading: Reading) -> tuple[Array, Array]:
    """A row of features per line, and a matrix over the lines per relation.

    Training text that has no boxes has a photo of no size, and gets only the lines' order.
    """
    count = len(reading.lines)
    relations = np.zeros((LINE_RELATIONS, count, count), np.uint8)
    relations[:2] = np.eye(count, k=1), np.eye(count, k=-1)
    if not (reading.width and count):
        return np.zeros((count, LINE_FEATURES)), relations
    boxes = np.array([line.box for line in reading.lines], float)
    centres, heights = boxes.mean(1), heights_of(boxes).clip(1)
    lengths = np.linalg.norm(boxes[:, 1] - boxes[:, 0], axis=1).clip(1)
    signs = sign_numbers(levelled(boxes))
    grounds = _distances([line.background_colour for line in reading.lines])
    inks = _distances([line.text_colour for line in reading.lines])
    across, down = gaps_between(boxes)
    taller = np.maximum.outer(heights, heights)
    drop = centres[:, 1] - centres[:, None, 1]
    level = np.abs(drop) < heights / 2
    touching = (across < 0) & (down < 0.7 * taller) & ~level
    same_sign = signs == signs[:, None]
    same_style = (inks < _SAME_PAINT) & (np.minimum.outer(heights, heights) > 0.75 * taller)
    relations[2:] = [
        same_sign,
        touching & (drop > 0),
        touching & (drop < 0),
        level,
        same_style,
        grounds < _SAME_PAINT,
    ]
    # Each line against the one before it: a gap or a new background means another sign.
    before = np.arange(count), np.arange(count) - 1
    areas = heights * lengths
    columns = [
        np.ones(count),
        *(4 * (centres / (reading.width, reading.height) - 0.5)).T,
        2 * heights / heights.max() - 1,
        heights == heights.max(),
        2 * heights / (same_sign * heights).max(1) - 1,
        2 * np.sqrt(areas / areas.max()) - 1,
        2 * (same_sign @ areas) / areas.sum() - 1,
        np.tanh(np.maximum(across[before], down[before]).clip(0) / taller[before]),
        np.tanh(np.log(heights / np.roll(heights, 1))),
        np.tanh(np.log(heights / np.roll(heights, -1))),
        level[before],
        np.tanh(grounds[before] / 100),
        np.tanh(inks[before] / 100),
        np.diff(signs, prepend=-1) != 0,
        np.diff(signs, append=-1) != 0,
        np.tanh([6 * (1 - line.confidence) for line in reading.lines]),
    ]
    return np.stack(columns, 1), relations


def _distances(colours: list[tuple[int, int, int]]) -> Array:
    channels = np.array(colours, float).T
    return np.asarray(np.sqrt(sum((own[:, None] - own) ** 2 for own in channels)))
