"""Draws boxes and their text on a photo."""

import math
import textwrap
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import fontpkg
from PIL import Image, ImageDraw, ImageFont

from featurestore.records import Line
from signqa import images, photos
from signqa.answering.prediction import Evidence
from signqa.drawing.labels import Rectangle, bounds, place

COLOUR = (0, 255, 0)
_SMALLEST_FONT = 14
# A photo with a side under the first has no room for a label. It grows, but not past the second.
_SHORTEST_SIDE, _LONGEST_ENLARGED = 160, 4000


def save_drawing(photo: photos.Photo, lines: Iterable[Line | Evidence], output: Path) -> None:
    image = draw(photo, lines)
    output.parent.mkdir(parents=True, exist_ok=True)
    # On a phone's photo, PNG's usual level takes three times as long to save a sixth of the bytes.
    image.save(output, compress_level=1)


def draw(
    photo: photos.Photo, lines: Iterable[Line | Evidence], longest: int | None = None
) -> Image.Image:
    """The upright photo, shrunk to `longest` if given, with each line outlined and labelled."""
    image = Image.fromarray(images.decode(photos.load(photo)))
    scale = _scale(image, longest)
    image = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    # Several answers may rest on one line.
    marks = [
        (line.text, [(x * scale, y * scale) for x, y in line.box]) for line in dict.fromkeys(lines)
    ]
    pen, width = ImageDraw.Draw(image), max(2, max(image.size) // 400)
    for _, corners in marks:
        # Going past the first corner rounds it like the others.
        outline = [*corners, *corners[:2]]
        # The dark rim shows on signs of any colour.
        pen.line(outline, "black", 2 * width, joint="curve")
        pen.line(outline, COLOUR, width, joint="curve")
    boxes = [bounds(corners, margin=width) for _, corners in marks]
    labels: list[Rectangle] = []
    for (text, corners), box in zip(marks, boxes, strict=True):
        label = _label(text, _font_size(math.dist(corners[0], corners[3]), image), image.width)
        labels.append(place(label.size, box, image.size, labels, boxes))
        image.paste(label, (labels[-1].left, labels[-1].top))
    return image


def _scale(image: Image.Image, longest: int | None) -> float:
    short, long = sorted(image.size)
    enlargement = max(1, min(math.ceil(_SHORTEST_SIDE / short), _LONGEST_ENLARGED // long))
    return min(enlargement, longest / long) if longest else enlargement


def _font_size(line_height: float, image: Image.Image) -> int:
    """Follows the line's own size, within what is legible when the whole photo fills a screen."""
    side = max(image.size)
    return round(max(_SMALLEST_FONT, side / 90, min(0.5 * line_height, side / 45)))


def _label(text: str, size: int, room: int) -> Image.Image:
    """White text on a black plate, wrapped to fit `room` pixels."""
    font, padding, gap = _font(size), size // 5, size // 2
    ruler = ImageDraw.Draw(Image.new("RGB", (1, 1)))
    for columns in range(max(len(text), 1), 0, -1):
        wrapped = textwrap.fill(text, columns)
        # The ink's own bounds, since stacked marks (Ẫ, Ẩ) rise above the font's line.
        left, top, right, bottom = map(round, ruler.textbbox((0, 0), wrapped, font, spacing=gap))
        if right - left + 2 * padding <= room:
            break
    plate = Image.new("RGB", (right - left + 2 * padding, bottom - top + 2 * padding))
    ImageDraw.Draw(plate).text((padding - left, padding - top), wrapped, "white", font, spacing=gap)
    return plate


@lru_cache(maxsize=64)
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's built-in font lacks most Vietnamese letters.
    return ImageFont.truetype(fontpkg.path("Be Vietnam Pro", 500), size)
