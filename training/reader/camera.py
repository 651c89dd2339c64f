"""What a detector's loose box and a street camera do to a line."""

import random

import cv2
import numpy as np

from signqa.backends.graph import Array
from signqa.reading.crops import HEIGHT, extent


def loosen(quad: Array, rng: random.Random, least: float, most: float) -> Array:
    """Moves each side out by between `least` and `most` line heights, with tilt and slant."""
    length, height = extent(quad)
    along, down = (quad[1] - quad[0]) / length, (quad[3] - quad[0]) / height
    left, top, right, bottom = (rng.uniform(least, most) for _ in range(4))
    slant = rng.gauss(0, rng.choice((0.03, 0.03, 0.14)))
    wobble = rng.choice((0.02, 0.05, 0.09))
    left, right = left + abs(slant), right + abs(slant)
    moves = [
        (-left + slant, -top),
        (right + slant, -top),
        (right - slant, bottom),
        (-left - slant, bottom),
    ]
    shifts = [x * along + (y + rng.gauss(0, wobble)) * down for x, y in moves]
    return np.asarray(quad + height * np.array(shifts), np.float32)


def box_askew(quad: Array, rng: random.Random) -> Array:
    """The upright box that would be drawn around this line, were the line tilted."""
    length, height = extent(quad)
    angle = np.arctan(rng.gauss(0, 0.4) * height / max(length, 2 * height))
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    turned = quad @ axes.T
    (left, top), (right, bottom) = turned.min(0), turned.max(0)
    box = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return np.asarray(box @ axes, np.float32)


def degrade(crop: Array, rng: random.Random, strength: float) -> Array:
    """Distance, shake, exposure, noise and JPEG, each applied with a chance set by `strength`."""
    width = crop.shape[1]
    if rng.random() < 0.7 * strength:
        scale = rng.uniform(11, 36) / HEIGHT
        crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.4 * strength:
        spread = len(crop) / HEIGHT
        sigmas = rng.uniform(0.3, 1.7) * spread, rng.uniform(0.3, 1.4) * spread
        crop = cv2.GaussianBlur(crop, (0, 0), sigmas[0], sigmaY=sigmas[1])
    gain = rng.uniform(0.45, 1.15)
    crop = cv2.convertScaleAbs(crop, alpha=gain, beta=rng.uniform(0, 200) * max(1 - gain, 0.05))
    if rng.random() < 0.4 * strength:
        noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(crop.shape, np.float32)
        crop = (crop + noise * rng.uniform(1, 7)).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.8 * strength:
        _, jpeg = cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, rng.randint(35, 92)))
        crop = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return cv2.resize(crop, (width, HEIGHT))
