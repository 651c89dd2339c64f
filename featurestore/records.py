"""What the store keeps about a photo."""

from dataclasses import dataclass

# A role says what a model makes. Only features of the same role can stand in for each other.
OCR = "ocr"
CROP = "crop"
WORDS, VIT, REGIONS = "words", "vit", "regions"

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


@dataclass(frozen=True, slots=True)
class Source:
    """Where a corpus has a photo. The location is unique; the stamp changes when the file does."""

    name: str
    location: str
    stamp: str
