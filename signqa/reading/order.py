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
    level = levelled(corners)
    numbers = sign_numbers(level)
    signs = [np.flatnonzero(numbers == number) for number in sorted(set(numbers.tolist()))]
    # From the top, but signs at about one height go from the left.
    signs.sort(key=lambda sign: level[sign, :, 1].min() + 0.2 * level[sign, :, 0].min())
    return [int(sign[index]) for sign in signs for index in _by_rows(levelled(corners[sign]))]


def levelled(corners: Array) -> Array:
    """The quads, turned so that most of their text runs left to right."""
    along = corners[:, 1] - corners[:, 0]
    x, y = (along * np.linalg.norm(along, axis=1, keepdims=True)).sum(0)
    angle = np.arctan2(y, x)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.asarray(corners @ turn)


def heights_of(corners: Array) -> Array:
    return np.asarray(np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1))


def gaps_between(corners: Array) -> list[Array]:
    """Each pair's gap across, and each pair's gap down. A gap is negative where they overlap."""
    ends = zip(corners.min(1).T, corners.max(1).T, strict=True)
    return [np.maximum(low[:, None] - high, low - high[:, None]) for low, high in ends]


def sign_numbers(level: Array) -> Array:
    """Levelled lines share a number if one is close under the other, or close beside it."""
    heights, (across, down) = heights_of(level), gaps_between(level)
    smaller, larger = np.minimum.outer(heights, heights), np.maximum.outer(heights, heights)
    stacked = (across < 0) & (down < _MAX_GAP_DOWN * np.sqrt(smaller * larger))
    beside = (down < -smaller / 2) & (across < _MAX_GAP_ACROSS * smaller)
    linked = stacked | beside | np.eye(len(level), dtype=bool)
    labels = np.arange(len(level))
    while ((lowest := np.where(linked, labels, len(labels)).min(1)) != labels).any():
        labels = lowest[lowest]  # or a column of lines would take a round for each
    return labels


def _by_rows(corners: Array) -> list[int]:
    centres, heights = corners.mean(1), heights_of(corners)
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
