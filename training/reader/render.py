"""Paints a line of text as it might look on a sign."""

import random
from itertools import accumulate

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from signqa.backends.graph import Array
from signqa.language.colours import PALETTE
from signqa.reading.crops import whole
from training.reader.fonts import SIZE

_PAINTS = [PALETTE[key][1] for key in (*PALETTE, *["white", "red", "yellow", "blue"] * 3)]
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)
_BORDER = 30


def render(
    text: str, font: ImageFont.FreeTypeFont, neighbour: str, rng: random.Random
) -> tuple[Array, Array]:
    """A patch of sign, and the corners of the text's ink in it."""
    mask = np.pad(_letters(text, font, rng), _BORDER)
    if neighbour:
        _add_neighbour(mask, neighbour, font, rng)
    if rng.random() < 0.12:
        mask = _bend(mask, rng)
    return _paint(mask, rng), _inner(mask)


def render_stacked(
    text: str, font: ImageFont.FreeTypeFont, rng: random.Random
) -> tuple[Array, Array]:
    """Upright letters, one under another. The corners run down the stack, as a line's run along."""
    pitch = SIZE * rng.uniform(0.85, 1.3)
    steps = [pitch * (0.5 if letter == " " else 1) for letter in text]
    canvas = Image.new("L", (2 * SIZE, int(sum(steps)) + 2 * SIZE))
    for letter, y in zip(text, accumulate(steps), strict=True):
        ImageDraw.Draw(canvas).text((SIZE, SIZE / 2 + y), letter, 255, font, anchor="ms")
    mask = np.pad(np.asarray(canvas.crop(canvas.getbbox())), _BORDER)
    return _paint(mask, rng), np.roll(_inner(mask), -1, 0)


def _inner(mask: Array) -> Array:
    return whole(mask[_BORDER:-_BORDER, _BORDER:-_BORDER]) + _BORDER


def _letters(text: str, font: ImageFont.FreeTypeFont, rng: random.Random) -> Array:
    """The ink, with no margin."""
    tracking = rng.choice((0, 0, 0, 0, rng.uniform(-2, 3), rng.uniform(0, 9)))
    gap = rng.uniform(-2, 8) + max(tracking, 0)
    pieces = list(text) if tracking else text.replace(" ", "\n \n").split("\n")
    steps = [font.getlength(piece) + tracking + gap * (piece == " ") for piece in pieces]
    canvas = Image.new("L", (int(sum(steps)) + 2 * SIZE, 2 * SIZE + 10))
    draw, x = ImageDraw.Draw(canvas), float(SIZE)
    for piece, step in zip(pieces, steps, strict=True):
        draw.text((x, 1.5 * SIZE), piece, 255, font, anchor="ls")
        x += step
    ink = np.asarray(canvas.crop(canvas.getbbox() or (0, 0, 3 * SIZE // 2, SIZE)))
    # Painters make strokes fatter than any of these typefaces has them.
    return (
        cv2.dilate(ink, np.ones((2, rng.choice((2, 3))), np.uint8)) if rng.random() < 0.1 else ink
    )


def _add_neighbour(
    mask: Array, text: str, font: ImageFont.FreeTypeFont, rng: random.Random
) -> None:
    """Part of the line above or below, which must not be taken for marks."""
    ink = _letters(text, font, rng)[:, : mask.shape[1]]
    rows, x = (
        min(_BORDER - rng.randint(2, 12), len(ink)),
        rng.randint(0, mask.shape[1] - ink.shape[1]),
    )
    part = slice(-rows, None) if rng.random() < 0.5 else slice(rows)
    mask[slice(rows) if part.stop is None else slice(-rows, None), x : x + ink.shape[1]] = ink[part]


def _bend(mask: Array, rng: random.Random) -> Array:
    """An arch, or a sagging banner."""
    height, width = mask.shape
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    wave = np.cos(x / width * rng.uniform(4, 9) + rng.uniform(0, 6.3)) * rng.uniform(2, 7)
    return cv2.remap(mask, x, y + wave, cv2.INTER_LINEAR)


def _colour(rng: random.Random, against: Array | None = None) -> Array:
    while True:
        base = rng.choice(_PAINTS) if rng.random() < 0.75 else rng.choices(range(256), k=3)
        colour = np.clip([c + rng.gauss(0, 18) for c in base], 0, 255).astype(np.float32)
        if against is None or abs((colour - against) @ _LUMA) > rng.uniform(30, 90):
            return colour


def _surface(colour: Array, shape: tuple[int, ...], rng: random.Random) -> Array:
    """A colour with uneven light, and sometimes a grain."""
    noise = np.random.default_rng(rng.getrandbits(32))
    cells = (rng.choice((1, 2, 3, 8, 24)), rng.choice((1, 2, 4, 12, 48)), rng.choice((1, 1, 3)))
    patches = colour + noise.normal(0, rng.choice((2, 5, 10, 20)), cells)
    return cv2.resize(patches.clip(0, 255).astype(np.uint8), shape[1::-1])


def _paint(mask: Array, rng: random.Random) -> Array:
    ground = _colour(rng)
    paint = _colour(rng, ground)
    image = _surface(ground, mask.shape, rng)

    def lay(colour: Array, cover: Array) -> None:
        alpha = cover.astype(np.float32) / 255
        image[:] = cv2.blendLinear(_surface(colour, mask.shape, rng), image, alpha, 1 - alpha)

    if rng.random() < 0.12:  # slats, tiles or perforations
        pattern, pitch = np.zeros_like(mask), rng.randint(6, 24)
        pattern[:: rng.choice((1, pitch)), :: rng.choice((1, pitch, pitch))] = rng.randint(40, 150)
        lay(_colour(rng), cv2.dilate(pattern, np.ones((2, 2), np.uint8)))
    if rng.random() < 0.08:  # neon
        lay(paint, cv2.GaussianBlur(mask, (0, 0), rng.uniform(2, 5)))
    if rng.random() < 0.25:  # a shadow, or the sides of raised letters
        dx, dy = rng.uniform(-4, 4), rng.uniform(-3, 4)
        shifts = [np.roll(mask, (round(dy * t), round(dx * t)), (0, 1)) for t in (0.5, 1)]
        lay(rng.choice((ground * 0.3, paint * 0.5, _colour(rng, paint))), np.maximum(*shifts))
    if rng.random() < 0.25:
        pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (rng.choice((3, 5, 7)),) * 2)
        lay(_colour(rng, paint), cv2.dilate(mask, pen))
        if rng.random() < 0.15:  # hollow letters
            paint = ground if abs((paint - ground) @ _LUMA) < 70 else paint
    lay(paint, mask)
    height, width = mask.shape
    for _ in range(rng.choice((0, 0, 0, 0, 0, 1, 1, 3))):  # cables
        ends = (0, rng.randint(0, height)), (width, rng.randint(0, height))
        cv2.line(image, *ends, (rng.randint(0, 90),) * 3, rng.choice((1, 1, 2)), cv2.LINE_AA)
    return image
