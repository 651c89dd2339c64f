"""Finds lines of text with PP-OCRv6's detector, from the RapidOCR package."""

from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from signqa.backends.graph import Array, Graph
from signqa.runtime import AUTO, Runtime

DET_WIDTH = 96
_FEATURES = "p2o.pd_op.concat.1.0"  # all levels of the pyramid, at a quarter of the size
_STRIDE = 32
_MAX_SIDE = 2560
_MAX_ENLARGEMENT = 2.0
_TEXT_PIXEL = 0.25
_TEXT_REGION = 0.45
_GROWTH = 1.5
_USUAL_SIZES = (4032, 3024), (3840, 2160)


def ppocr_file(name: str) -> Path:
    """A PP-OCRv6 graph, `det` or `rec`. Importing RapidOCR itself would cost a second."""
    path = f"rapidocr/models/PP-OCRv6_{name}_small.onnx"
    return Path(str(distribution("rapidocr").locate_file(path)))


class Detector:
    def __init__(self, runtime: Runtime = AUTO, features: bool = False) -> None:
        self._graph = Graph(ppocr_file("det"), runtime, _FEATURES if features else None)

    def detect(self, image: Array, pixels: int) -> list[Array]:
        """Four corners per line, clockwise from the top left, seeing at most `pixels` pixels."""
        return self.detect_with_maps(image, pixels)[0]

    def detect_with_maps(self, image: Array, pixels: int) -> tuple[list[Array], list[Array]]:
        """The lines, and the feature map if it was asked for."""
        size = np.array(image.shape[1::-1])
        seen = _seen_size(size, pixels)
        small = resize(image, int(seen[0]), int(seen[1]))
        blob = cv2.dnn.blobFromImage(small, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
        (heat,), *maps = self._graph.run([{"x": blob[0]}])[0]
        contours, _ = cv2.findContours(
            (heat > _TEXT_PIXEL).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
        )
        quads = [_quad(contour) for contour in contours if _is_text(heat, contour)]
        return [((quad + 0.5) * size / seen).astype(np.float32) for quad in quads], maps

    def warm_up(self, pixels: int) -> None:
        sizes = [_seen_size(np.array(size), pixels) for x in _USUAL_SIZES for size in (x, x[::-1])]
        self._graph.warm_up([{"x": np.zeros((3, y, x), np.float32)} for x, y in sizes])


def _seen_size(size: Array, pixels: int) -> Array:
    fitted = (pixels / size.prod()) ** 0.5
    # Enlarging finds nothing new, except in thumbnails.
    scale = min(fitted, max(1, fitted / 2), _MAX_ENLARGEMENT, _MAX_SIDE / size.max())
    return np.asarray(np.maximum(np.round(size * scale / _STRIDE), 1) * _STRIDE, int)


def resize(image: Array, width: int, height: int) -> Array:
    """Resizes without aliasing; halving first is several times faster than one area resize."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height))


def _is_text(heat: Array, contour: Array) -> bool:
    x, y, width, height = cv2.boundingRect(contour)
    if min(width, height) < 3:
        return False
    inside = np.zeros((height, width), np.uint8)
    cv2.drawContours(inside, [contour], 0, (1,), cv2.FILLED, offset=(-x, -y))
    return bool(heat[y : y + height, x : x + width][inside > 0].mean() > _TEXT_REGION)


def _quad(contour: Array) -> Array:
    """The detector marks only a line's core; this grows it back to the whole line."""
    centre, (width, height), angle = cv2.minAreaRect(contour)
    turns = round(angle / 90)
    if turns % 2:
        width, height = height, width
    angle = np.radians(angle - 90 * turns)
    width, height = width + 1, height + 1
    margin = _GROWTH * width * height / (2 * (width + height))
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (
        width / 2 + margin,
        height / 2 + margin,
    )
    return np.asarray(corners @ axes + centre)
