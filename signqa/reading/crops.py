"""Cuts a line out of a photo, level and at the recogniser's height."""

import cv2
import numpy as np

from signqa.backends.graph import Array
from signqa.reading.detector import resize

HEIGHT = 48
WIDTH_STEP = 16
_MAX_ASPECT = 500  # about a thousand letters; a sliver of an image must not take minutes


def extent(quad: Array) -> tuple[float, float]:
    """The mean length of a quad along its text, and across it."""
    top, right, bottom, left = np.linalg.norm(quad - np.roll(quad, -1, axis=0), axis=1)
    return max(float(top + bottom) / 2, 1.0), max(float(left + right) / 2, 1.0)


def natural_width(quad: Array) -> int:
    """The crop's width. It depends on this line alone, and comes in steps so that crops batch."""
    length, height = extent(quad)
    aspect = min(length / height, _MAX_ASPECT)
    return max(2, int(np.ceil(HEIGHT * aspect / WIDTH_STEP))) * WIDTH_STEP


def whole(image: Array) -> Array:
    """The quad that covers an image."""
    height, width = image.shape[:2]
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)


def cut(image: Array, quad: Array, width: int | None = None) -> Array:
    """The quad's content as a `HEIGHT` x `width` image."""
    width = width or natural_width(quad)
    # Large letters are sampled finely and then shrunk, or thin marks would fall between samples.
    zoom = int(np.clip(2 ** np.floor(np.log2(extent(quad)[1] / HEIGHT) + 0.5), 1, 4))
    target = np.array([[0, 0], [width, 0], [width, HEIGHT], [0, HEIGHT]], np.float32) * zoom
    matrix = cv2.getPerspectiveTransform((quad - 0.5).astype(np.float32), target - 0.5)
    level = cv2.warpPerspective(
        image, matrix, (width * zoom, HEIGHT * zoom), borderMode=cv2.BORDER_REPLICATE
    )
    return resize(level, width, HEIGHT) if zoom > 1 else level
