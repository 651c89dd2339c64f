"""Batches of synthetic and real lines, each batch at one width."""

import random
from dataclasses import dataclass

import numpy as np

from signqa.backends.graph import Array
from signqa.reading.crops import HEIGHT, WIDTH_STEP, cut, extent
from training.reader.camera import box_askew, degrade, loosen
from training.reader.fonts import SCRIPTS, random_font
from training.reader.real import RealCrops
from training.reader.render import render, render_stacked
from training.reader.texts import random_text

_REAL_SHARE = 0.2
_WORD_SHARE, _STACKED_SHARE = 0.35, 0.03  # of rendered lines
_UPSIDE_DOWN_SHARE = 0.03
_BATCH_PIXELS = 3600


@dataclass(frozen=True)
class Sample:
    patch: Array
    quad: Array
    text: str
    width: float
    degradation: float


def _rendered(rng: random.Random) -> tuple[Array, Array, str]:
    font, text, form = random_font(rng), random_text(rng), rng.random()
    if form < _STACKED_SHARE:
        text = " ".join(text.upper().split()[:2])[:12].strip()
        patch, quad = render_stacked(text, font, rng)
        return patch, loosen(quad, rng, 0.02, 0.35), text
    if str(font.getname()[0]).startswith(SCRIPTS) and text.isupper():
        text = text.title()
    if is_word := form > 1 - _WORD_SHARE:
        text = rng.choice(text.split())
    text = "" if rng.random() < 0.006 else text
    patch, quad = render(text, font, random_text(rng) if rng.random() < 0.25 else "", rng)
    if is_word:  # cut out by someone else, for `--crop`: tighter than our boxes, and not levelled
        quad = loosen(quad, rng, -0.05, rng.choice((0.06, 0.15, 0.3)))
        return patch, box_askew(quad, rng) if rng.random() < 0.4 else quad, text
    # Detected boxes often clip the marks above capitals a little.
    return patch, loosen(quad, rng, -0.02, rng.choice((0.15, 0.3, 0.4))), text


def _sample(real: RealCrops, rng: random.Random) -> Sample:
    if real and rng.random() < _REAL_SHARE:
        patch, quad, text = real.draw(rng)
        quad, stretch, degradation = loosen(quad, rng, -0.13, 0.08), rng.uniform(0.8, 1.25), 0.4
        patch = np.ascontiguousarray(patch[..., rng.sample(range(3), 3)])
        patch = 255 - patch if rng.random() < 0.25 else patch
    else:
        patch, quad, text = _rendered(rng)
        stretch, degradation = 2 ** rng.uniform(-0.8, 0.35), 1.0
    length, height = extent(quad)
    width = max(HEIGHT * stretch * length / height, 8 * len(text), 2 * WIDTH_STEP)
    # Upside-down text must read as nothing, for the reader to tell which way up a photo is.
    if rng.random() < _UPSIDE_DOWN_SHARE and sum(map(str.isalpha, text)) > 3:
        quad, text = np.roll(quad, 2, 0), ""
    return Sample(patch, quad, text, width, degradation)


def draw_batches(count: int, real: RealCrops, rng: random.Random) -> list[tuple[Array, list[str]]]:
    """`count` lines as (crops, texts) batches of about equal cost, in random order."""
    samples = sorted((_sample(real, rng) for _ in range(count)), key=lambda sample: sample.width)
    batches = []
    while samples:
        size = max(4, int(_BATCH_PIXELS / samples[-1].width))
        samples, batch = samples[:-size], samples[-size:]
        width = round(batch[len(batch) // 2].width / WIDTH_STEP) * WIDTH_STEP
        crops = [degrade(cut(s.patch, s.quad, width), rng, s.degradation) for s in batch]
        batches.append((np.stack(crops), [sample.text for sample in batch]))
    rng.shuffle(batches)
    return batches
