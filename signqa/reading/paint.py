"""Measures the colour of a line's letters and of what they are written on."""

import cv2
import numpy as np

from featurestore.records import Rgb
from signqa.backends.graph import Array

_UNBLUR = 1.4


def measure_colours(crop: Array) -> tuple[Rgb, Rgb]:
    """Splits the pixels in two along their main axis of colour; the edge is mostly background."""
    small = crop[::2, ::2].astype(np.float32)
    pixels = small.reshape(-1, 3)
    centred = pixels - pixels.mean(0)
    shade = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    levels = (shade - shade.min()) * (255 / max(np.ptp(shade), 1))
    threshold, _ = cv2.threshold(levels.astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
    upper = (levels >= threshold + 1).reshape(small.shape[:2])
    edge = np.concatenate([upper[0], upper[-1], upper[:, 0], upper[:, -1]])
    # Letters are commoner in the middle than at the edge, whichever part is larger.
    if edge.mean() > upper[6:-6].mean():
        upper, shade = ~upper, -shade
    letters = upper.ravel()
    if letters.all() or not letters.any():
        return _rgb(pixels.mean(0)), _rgb(pixels.mean(0))
    # Strokes blur into the background. So only their purer half counts, and its difference from
    # the background is stretched, as far as colours go.
    ground = np.median(pixels[~letters], 0)
    step = np.median(pixels[shade >= np.median(shade[letters])], 0) - ground
    room = np.where(step > 0, 255 - ground, ground) + 1
    return _rgb(ground + step * min(_UNBLUR, *(room / (np.abs(step) + 1)))), _rgb(ground)


def _rgb(colour: Array) -> Rgb:
    red, green, blue = colour.round().clip(0, 255)
    return int(red), int(green), int(blue)
