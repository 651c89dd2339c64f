"""A reader's mistakes and a photo's clutter, put into clean training text."""

import random
import re
import string
from dataclasses import replace
from functools import cache

from rapidfuzz.distance import Levenshtein

from featurestore.records import Line, Reading
from signqa.reading.alphabet import ALPHABET
from signqa.text import strip_marks
from training.signs.shopfront import trades


@cache
def _same_base(letter: str) -> list[str]:
    return [other for other in ALPHABET if strip_marks(other) == strip_marks(letter)] or [letter]


def _misread(text: str, rate: float, rng: random.Random) -> str:
    def character(c: str) -> str:
        chance = rng.random() / rate
        if chance < 0.12 and not c.isdigit():
            return ""
        if chance < 0.25 and c.isalpha():
            return rng.choice(string.ascii_uppercase if c.isupper() else string.ascii_lowercase)
        return rng.choice(_same_base(c)) if chance < (0.4 if c.isascii() else 2) else c

    return " ".join("".join(map(character, text.replace("–", "-"))).split()) or text


def _split(line: Line, rng: random.Random) -> list[Line]:
    """Detectors break widely spaced lines into pieces."""
    cut = rng.choice([match.start() for match in re.finditer(" ", line.text)])
    share, (a, b, c, d) = cut / len(line.text), line.box
    top, bottom = (
        (round(p[0] + share * (q[0] - p[0])), round(p[1] + share * (q[1] - p[1])))
        for p, q in ((a, b), (d, c))
    )
    return [
        replace(line, text=line.text[:cut], box=(a, top, bottom, d)),
        replace(line, text=line.text[cut + 1 :], box=(top, b, c, bottom)),
    ]


def _stray(reading: Reading, rng: random.Random) -> Line:
    """A scrap of some far-off sign."""
    size = min(reading.width, reading.height)
    x, y = rng.randint(0, reading.width), rng.randint(0, reading.height)
    right, bottom = x + rng.randint(size // 30, size // 8), y + rng.randint(size // 60, size // 20)
    letters = rng.choice((string.digits, string.ascii_uppercase, "AEIOUNGHTCMÀẠÊÔƯ"))
    text = "".join(rng.choices(letters, k=rng.choice((1, 2, 3, 3, 4, 5, 7))))
    grey = (rng.randrange(256),) * 3
    box = (x, y), (right, y), (right, bottom), (x, bottom)
    return Line(text, box, rng.uniform(0.7, 0.97), rng.choice(reading.lines).text_colour, grey)


def misread(reading: Reading, rng: random.Random) -> Reading:
    rate, lines = rng.choice((0.001, 0.02, 0.04, 0.08)), []
    for line in reading.lines:
        text = _misread(line.text, rate, rng)
        doubt = rng.expovariate(50) + 0.6 * Levenshtein.normalized_distance(text, line.text)
        line = replace(line, text=text, confidence=max(line.confidence - doubt, 0.7))
        lines += _split(line, rng) if " " in line.text and rng.random() < 0.08 else [line]
    for _ in range(rng.choice((0, 0, 1, 1, 2, 4))):
        place = rng.choice((0, len(lines), len(lines), rng.randint(0, len(lines))))
        lines.insert(place, _stray(reading, rng))
    return replace(reading, lines=tuple(lines))


def crowd(reading: Reading, rng: random.Random) -> Reading:
    """The reading with a long menu or list of goods before or after it."""
    goods = [name for trade in rng.sample(trades(), rng.randint(2, 8)) for name in trade.products]
    texts, case = rng.choices(goods, k=rng.randint(15, 60)), rng.choice((str.upper, str.capitalize))
    like, after = rng.choice(reading.lines), rng.random() < 0.6
    size = max(like.box[3][1] - like.box[0][1], 8)
    top = max(line.box[2][1] for line in reading.lines) + rng.choice((0, 3 * size))
    menu = []
    for row, text in enumerate(texts):
        left, y = like.box[0][0], top + row * size * 5 // 4
        right = left + len(text) * size // 2
        box = (left, y), (right, y), (right, y + size), (left, y + size)
        menu.append(replace(like, text=case(text), box=box))
    lines = (*reading.lines, *menu) if after else (*menu, *reading.lines)
    return Reading(reading.width, max(reading.height, menu[-1].box[2][1]), lines)
