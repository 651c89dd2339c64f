"""Groups lines into signs, and orders them as a person reads."""

import numpy as np

from signqa.backends.graph import Array

# Both in line heights.
_MAX_GAP_DOWN = 1.3
_MAX_GAP_ACROSS = 1.2


def reading_order(quads: list[Array]) -> list[int]:
    """Indices of the quads: sign by sign, and within a sign row by row."""
    if not quads:
        return []
    corners = np.array(quads)
    level = _levelled(corners)
    numbers = sign_numbers(corners)
    signs = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    # From the top, but signs at about one height go from the left.
    signs.sort(key=lambda sign: level[sign, :, 1].min() + 0.2 * level[sign, :, 0].min())
    return [int(sign[index]) for sign in signs for index in _by_rows(_levelled(corners[sign]))]


def _levelled(corners: Array) -> Array:
    """The quads, turned so that most of their text runs left to right."""
    along = corners[:, 1] - corners[:, 0]
    x, y = (along * np.linalg.norm(along, axis=1, keepdims=True)).sum(0)
    angle = np.arctan2(y, x)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.asarray(corners @ turn)


def _heights(corners: Array) -> Array:
    return np.asarray(np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1))


def sign_numbers(corners: Array) -> Array:
    """Lines share a number if one is close under the other, or close beside it."""
    corners = _levelled(corners)
    low, high, heights = corners.min(1), corners.max(1), _heights(corners)
    gaps = np.maximum(low[:, None] - high, low - high[:, None])
    across, down = gaps[..., 0], gaps[..., 1]
    smaller, larger = np.minimum.outer(heights, heights), np.maximum.outer(heights, heights)
    stacked = (across < 0) & (down < _MAX_GAP_DOWN * np.sqrt(smaller * larger))
    beside = (down < -smaller / 2) & (across < _MAX_GAP_ACROSS * smaller)
    linked = stacked | beside | np.eye(len(corners), dtype=bool)
    labels = np.arange(len(corners))
    while ((lowest := np.where(linked, labels, len(labels)).min(1)) != labels).any():
        labels = lowest
    return labels


def _by_rows(corners: Array) -> list[int]:
    centres, heights = corners.mean(1), _heights(corners)
    left, right = corners[..., 0].min(1), corners[..., 0].max(1)

    def same_row(a: int, b: int) -> bool:
        height = min(heights[a], heights[b])
        overlap = min(right[a], right[b]) - max(left[a], left[b])
        return bool(abs(centres[a, 1] - centres[b, 1]) < 0.5 * height and overlap < height)

    rows: list[list[int]] = []
    for index in np.argsort(centres[:, 1], kind="stable").tolist():
        if row := next((row for row in rows[-2:] if same_row(row[-1], index)), None):
            row.append(index)
        else:
            rows.append([index])
    return [index for row in rows for index in sorted(row, key=lambda index: left[index])]
