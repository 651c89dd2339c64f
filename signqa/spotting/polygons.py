"""From the detector's small masks to outlines in the photo, without duplicates."""

from collections.abc import Mapping

import cv2
import numpy as np
import shapely

from signqa.backends.graph import Array

_INSIDE = 0.5
_MAX_OVERLAP = 0.5
_MAX_SAMPLES = 512  # along a box's side; a mask has only 28


def outline(mask: Array, box: Array) -> Array | None:
    """The mask's edge once it is stretched over the box, or None if it covers nothing."""
    if not (box[2:] > box[:2]).all():
        return None
    (xs, across), (ys, down) = (_stretching(box[i], box[i + 2], len(mask)) for i in (0, 1))
    inside = (down @ mask @ across.T >= _INSIDE).view(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    pieces = [contour for contour in contours if cv2.contourArea(contour) > 0]
    if not pieces:
        return None
    columns, rows = (pieces[0] if len(pieces) == 1 else cv2.convexHull(np.vstack(pieces)))[:, 0].T
    return np.stack([xs[columns], ys[rows]], 1)


def distinct(polygons: Mapping[int, Array]) -> list[int]:
    """The keys of the polygons that do not mostly repeat an earlier one."""
    kept: dict[int, shapely.Geometry] = {}
    for key, polygon in polygons.items():
        shape, others = (
            shapely.make_valid(shapely.Polygon(polygon), method="structure"),
            [*kept.values()],
        )
        shared = shapely.area(shapely.intersection(shape, others))
        if not (shared > _MAX_OVERLAP * (shape.area + shapely.area(others) - shared)).any():
            kept[key] = shape
    return list(kept)


def _stretching(start: float, end: float, cells: int) -> tuple[Array, Array]:
    """The centres of the pixels from `start` to `end`, and each cell's bilinear share in them."""
    step = np.ceil((end - start) / _MAX_SAMPLES)
    pixels = np.arange(np.floor(start), np.ceil(end), step, dtype=np.float32) + 0.5
    places = (pixels - start) / (end - start) * cells - 0.5
    return pixels, np.maximum(1 - np.abs(places[:, None] - np.arange(cells, dtype=np.float32)), 0)
