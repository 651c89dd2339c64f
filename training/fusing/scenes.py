"""Drawn scenes with object, number, colour and place questions, in ViVQA's layout."""

import csv
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from featurestore.records import Rgb
from signqa.language.colours import PALETTE

TYPES = ("object", "number", "colour", "place")  # ViVQA numbers them in this order

_SIDE, _DRAWN = 128, 384  # shrinking smooths the edges
_CELLS = 3
_NUMBERS = ("một", "hai", "ba", "bốn", "năm")
_COLOURS = ("red", "orange", "yellow", "blue", "purple", "pink", "white")
Outline = list[tuple[float, float]]


def _round(points: int, radius: Callable[[int], float], turn: float = 0) -> Outline:
    angles = (2 * math.pi * (n + turn) / points for n in range(points))
    return [(radius(n) * math.sin(a), -radius(n) * math.cos(a)) for n, a in enumerate(angles)]


_SHAPES: dict[str, Outline] = {
    "quả bóng": _round(32, lambda _: 0.9),
    "cái hộp": _round(4, lambda _: 1.15, turn=0.5),
    "ngôi sao": _round(10, lambda n: 0.45 if n % 2 else 1.1),
    "cái nón": [(0, -0.8), (1.05, 0.7), (-1.05, 0.7)],
    "cây bút": [(0, -1.05), (0.22, -0.6), (0.22, 1), (-0.22, 1), (-0.22, -0.6)],
}
# What is above the horizon, and below it.
_PLACES: dict[str, tuple[Rgb, Rgb]] = {
    "bãi cỏ": ((150, 200, 225), (70, 135, 60)),
    "bãi biển": ((60, 165, 175), (195, 175, 130)),
    "đường phố": ((140, 140, 150), (65, 65, 70)),
    "căn phòng": ((190, 180, 160), (115, 80, 50)),
    "khu rừng": ((30, 80, 45), (70, 60, 35)),
}
_ASKING = (
    ("cái gì có {colour}", "vật {colour} là gì", "thứ {colour} trong ảnh là gì"),
    ("có bao nhiêu {shape}", "trong ảnh có mấy {shape}", "có bao nhiêu {shape} {colour}"),
    ("màu của {shape} là gì", "{shape} có màu gì", "{shape} trong ảnh màu gì"),
    ("{shape} ở đâu", "{shape} đang nằm ở đâu", "{shape} {colour} được đặt ở đâu"),
)


@dataclass(frozen=True)
class Group:
    shape: str
    colour: str
    count: int


def write_scenes(table: Path, images: Path, numbers: range) -> None:
    """A scene follows from its number, which is also its `img_id`."""
    images.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in numbers:
        rng = random.Random(number)
        place, groups = rng.choice(list(_PLACES)), _groups(rng)
        _draw(place, groups, rng).save(images / f"scene_{number:012}.jpg", quality=90)
        rows += [(*row, number, kind) for *row, kind in _questions(place, groups, rng)]
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["", "question", "answer", "img_id", "type"])
        writer.writerows((index, *row) for index, row in enumerate(rows))


def _groups(rng: random.Random) -> list[Group]:
    """With two kinds of object, the photo alone does not decide the answer either."""
    kinds = rng.randint(1, 2)
    looks = zip(rng.sample(list(_SHAPES), kinds), rng.sample(_COLOURS, kinds), strict=True)
    return [Group(*look, rng.randint(1, len(_NUMBERS) + 1 - kinds)) for look in looks]


def _questions(
    place: str, groups: list[Group], rng: random.Random
) -> Iterator[tuple[str, str, int]]:
    for kind, templates in enumerate(_ASKING):
        group = rng.choice(groups)
        colour = f"màu {PALETTE[group.colour][0]}"
        answers = group.shape, _NUMBERS[group.count - 1], colour, place
        yield rng.choice(templates).format(shape=group.shape, colour=colour), answers[kind], kind


def _draw(place: str, groups: list[Group], rng: random.Random) -> Image.Image:
    def varied(colour: Rgb) -> tuple[int, ...]:
        return tuple(min(max(channel + rng.randint(-12, 12), 0), 255) for channel in colour)

    above, below = _PLACES[place]
    image = Image.new("RGB", (_DRAWN, _DRAWN), varied(above))
    pen, cell = ImageDraw.Draw(image), _DRAWN / _CELLS
    pen.rectangle((0, rng.uniform(0.25, 0.55) * _DRAWN, _DRAWN, _DRAWN), varied(below))
    things = [group for group in groups for _ in range(group.count)]
    for thing, number in zip(things, rng.sample(range(_CELLS**2), len(things)), strict=True):
        x, y = ((index + rng.uniform(0.42, 0.58)) * cell for index in divmod(number, _CELLS))
        size = rng.uniform(0.33, 0.39) * cell
        points = [(x + size * dx, y + size * dy) for dx, dy in _SHAPES[thing.shape]]
        pen.polygon(points, varied(PALETTE[thing.colour][1]), "black", 3)
    return image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS)
