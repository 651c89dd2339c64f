"""Batches of synthetic and real lines, each batch at one width."""

import random
from dataclasses import dataclass

import numpy as np

from signqa.graph import Array
from signqa.reading.crops import HEIGHT, WIDTH_STEP, cut, extent
from training.reader.camera import degrade, loosen
from training.reader.fonts import SCRIPTS, random_font
from training.reader.real import RealCrops
from training.reader.render import render
from training.reader.texts import random_text

_REAL_SHARE = 0.25
_UPSIDE_DOWN_SHARE = 0.03
_BATCH_PIXELS = 3600


@dataclass(frozen=True)
class Sample:
    patch: Array
    quad: Array
    text: str
    width: float
    degradation: float


def _sample(real: RealCrops, rng: random.Random) -> Sample:
    if real and rng.random() < _REAL_SHARE:
        patch, quad, text = real.draw(rng)
        quad, stretch, degradation = loosen(quad, rng, -0.1, 0.08), rng.uniform(0.8, 1.25), 0.3
        patch = np.ascontiguousarray(patch[..., rng.sample(range(3), 3)])
        patch = 255 - patch if rng.random() < 0.25 else patch
    else:
        font, text = random_font(rng), random_text(rng)
        if str(font.getname()[0]).startswith(SCRIPTS) and text.isupper():
            text = text.title()
        text = "" if rng.random() < 0.006 else text
        patch, quad = render(text, font, random_text(rng) if rng.random() < 0.25 else "", rng)
        # Detected boxes often clip the marks above capitals a little.
        quad = loosen(quad, rng, -0.02, rng.choice((0.15, 0.3, 0.4)))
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
