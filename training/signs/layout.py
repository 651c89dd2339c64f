"""Boxes and paint for signs: what a flawless reader would find in a photo of them."""

import random
from collections.abc import Sequence
from itertools import accumulate, pairwise

from featurestore.records import Line, Reading, Rgb
from signqa.language.colours import PALETTE, colour_key
from training.signs.scene import PLACES, Sign

Area = tuple[float, float, float, float]  # left, top, width, height
_HEIGHTS = {1: 1.0, 2: 1.65, 3: 2.7}
_MAX_WIDTH = 26  # in small-line heights; painters condense a longer line


def _paint(rng: random.Random, colour: str) -> Rgb:
    paint, light = PALETTE[colour][1], rng.uniform(0.7, 1.08)
    red, green, blue = (min(255, int(c * light + rng.uniform(0, 24))) for c in paint)
    # Questions name colours, so the jitter must not change the name.
    return (red, green, blue) if colour_key((red, green, blue)) == colour else paint


def _thirds(rng: random.Random, length: int, used: list[bool]) -> list[tuple[float, float]]:
    """The start and length of three bands; an unused one shrinks to a margin."""
    weights = [
        rng.uniform(0.8, 1.2) * (full if in_use else empty)
        for in_use, full, empty in zip(used, (1, 2, 1), (0.2, 0.7, 0.2), strict=True)
    ]
    edges = accumulate((length * weight / sum(weights) for weight in weights), initial=0.0)
    return [(start, end - start) for start, end in pairwise(edges)]


def _lines(rng: random.Random, sign: Sign, area: Area) -> list[Line]:
    heights = [_HEIGHTS[line.size] * rng.uniform(0.87, 1.15) for line in sign.lines]
    widths = [
        min(_MAX_WIDTH, height * len(line.text) * rng.uniform(0.42, 0.62))
        for line, height in zip(sign.lines, heights, strict=True)
    ]
    pitch, slope, widest = rng.uniform(1.05, 1.45), rng.gauss(0, 0.03), max(widths)
    tall = pitch * sum(heights) + abs(slope) * widest
    scale = min(area[2] / widest, area[3] / tall) * rng.uniform(0.6, 0.98)
    left = area[0] + (area[2] - widest * scale) * rng.random()
    top = area[1] + (area[3] - tall * scale) * rng.random() - min(0, slope) * widest * scale

    def point(x: float, y: float) -> tuple[int, int]:
        return int(left + x * scale), int(top + (y + x * slope) * scale)

    colours = dict.fromkeys([sign.background, *(line.colour for line in sign.lines)])
    paints = {colour: _paint(rng, colour) for colour in colours}
    indent, y, lines = rng.choice((0, 0.5, 0.5, 0.5)), 0.0, []
    for line, width, height in zip(sign.lines, widths, heights, strict=True):
        x = (widest - width) * indent
        box = point(x, y), point(x + width, y), point(x + width, y + height), point(x, y + height)
        lines.append(Line(line.text, box, 1.0, paints[line.colour], paints[sign.background]))
        y += height * pitch
    return lines


def lay_out(rng: random.Random, signs: Sequence[Sign]) -> Reading:
    """Give each place a part of the photo; signs that share a place are stacked in it."""
    width = rng.randint(900, 2000)
    height = int(width * rng.choice((0.56, 0.67, 0.75, 0.75, 1, 1.33)))
    at = {place: [sign for sign in signs if sign.place == place] for place in PLACES}
    across = [bool(at[place]) for place in ("left", "mid", "right")]
    left, mid, right = _thirds(rng, width, across)
    top, level, bottom = _thirds(rng, height, [bool(at["top"]), any(across), bool(at["bottom"])])
    wide = (0.15 * width, 0.7 * width)
    bands = (mid, level), (left, level), (right, level), (wide, top), (wide, bottom)
    boards = []
    for place, ((x, room_x), (y, room_y)) in zip(PLACES, bands, strict=True):
        for index, sign in enumerate(at[place]):
            share = room_y / len(at[place])
            boards.append(_lines(rng, sign, (x, y + index * share, room_x, share)))
    # Top to bottom, but signs at about the same height go left to right.
    boards.sort(key=lambda lines: lines[0].box[0][1] + 0.2 * lines[0].box[0][0])
    return Reading(width, height, tuple(line for lines in boards for line in lines))
