"""Finds the spot beside a box where its label hides the least."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# A hidden label is lost, while the text in a hidden box is still in its label.
_LABEL_COST = 20


class Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def bounds(corners: Iterable[tuple[float, float]], margin: int) -> Rectangle:
    xs, ys = ([round(value) for value in axis] for axis in zip(*corners, strict=True))
    return Rectangle(min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin)


def place(
    size: tuple[int, int],
    box: Rectangle,
    canvas: tuple[int, int],
    labels: Sequence[Rectangle],
    boxes: Sequence[Rectangle],
) -> Rectangle:
    """Above, below, beside or on the box, in that order of choice, and within the canvas."""
    width, height = size
    starts = [(x, y) for y in (box.top - height, box.bottom) for x in (box.left, box.right - width)]
    starts += [(x, box.top) for x in (box.right, box.left - width, box.left)]
    inside = (
        (max(0, min(x, canvas[0] - width)), max(0, min(y, canvas[1] - height))) for x, y in starts
    )
    return min(
        (Rectangle(x, y, x + width, y + height) for x, y in inside),
        key=lambda spot: _LABEL_COST * _covered(spot, labels) + _covered(spot, boxes),
    )


def _covered(spot: Rectangle, others: Iterable[Rectangle]) -> int:
    return sum(
        max(0, min(spot.right, other.right) - max(spot.left, other.left))
        * (min(spot.bottom, other.bottom) - max(spot.top, other.top))
        for other in others
        if other.top < spot.bottom and spot.top < other.bottom
    )
