"""Measures the colour of a line's letters and of what they are written on."""

import cv2
import numpy as np

from featurestore.records import Rgb
from signqa.graph import Array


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
        return _median(pixels), _median(pixels)
    # Thin strokes blur into the background, so only their purer half counts.
    core = shade >= np.median(shade[letters])
    return _median(pixels[core]), _median(pixels[~letters])


def _median(pixels: Array) -> Rgb:
    red, green, blue = np.median(pixels, 0)
    return int(red), int(green), int(blue)
