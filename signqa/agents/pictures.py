"""What leaves of a photo: its pixels, encoded anew, and none of its metadata."""

import base64

import cv2

from signqa import images
from signqa.backends.base import Array

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the photo

_MIN_CROP = 32  # pixels
_MARGIN = 0.25  # of a box's shorter side


class Picture:
    def __init__(self, file: bytes, max_side: int) -> None:
        self._max_side = max_side
        self.pixels = images.decode(file)
        self.whole = self._as_url(self.pixels)

    def crop(self, box: Rectangle) -> str:
        """Cut from the full-size photo, so it shows what was too small in `whole`."""
        height, width = self.pixels.shape[:2]
        across, down = (box[0] * width, box[2] * width), (box[1] * height, box[3] * height)
        margin = _MARGIN * min(across[1] - across[0], down[1] - down[0])
        rows, columns = _grown(*down, margin, height), _grown(*across, margin, width)
        return self._as_url(self.pixels[rows, columns])

    def _as_url(self, pixels: Array) -> str:
        if (scale := self._max_side / max(pixels.shape[:2])) < 1:
            height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"


def _grown(start: float, end: float, margin: float, limit: int) -> slice:
    length = min(max(round(end - start + 2 * margin), _MIN_CROP), limit)
    first = min(max(round((start + end - length) / 2), 0), limit - length)
    return slice(first, first + length)
