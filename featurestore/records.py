"""What a reader found in a photo."""

from dataclasses import dataclass

Point = tuple[int, int]
Box = tuple[Point, Point, Point, Point]
Rgb = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Line:
    """One line of text. `box` runs clockwise from the text's top left, in upright-photo pixels."""

    text: str
    box: Box
    confidence: float
    text_colour: Rgb
    background_colour: Rgb


@dataclass(frozen=True, slots=True)
class Reading:
    """The upright photo's size and its lines, in reading order."""

    width: int
    height: int
    lines: tuple[Line, ...]
