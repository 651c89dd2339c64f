"""What leaves of a photo: its pixels, encoded anew, and none of its metadata."""

import base64
import io

from PIL import Image

from signqa import images

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the photo

_MIN_CROP = 32  # pixels
_MARGIN = 0.25  # of a box's shorter side


class Picture:
    def __init__(self, file: bytes, max_side: int) -> None:
        self._max_side = max_side
        self.image = Image.fromarray(images.decode(file))
        self.whole = self._as_url(self.image)

    def crop(self, box: Rectangle) -> str:
        """Cut from the full-size photo, so it shows what was too small in `whole`."""
        width, height = self.image.size
        across, down = (box[0] * width, box[2] * width), (box[1] * height, box[3] * height)
        margin = _MARGIN * min(across[1] - across[0], down[1] - down[0])
        (left, right), (top, bottom) = _grown(*across, margin, width), _grown(*down, margin, height)
        return self._as_url(self.image.crop((left, top, right, bottom)))

    def _as_url(self, image: Image.Image) -> str:
        if (scale := self._max_side / max(image.size)) < 1:
            width, height = (max(round(side * scale), 1) for side in image.size)
            image = image.resize((width, height), reducing_gap=2)
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=90)
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _grown(start: float, end: float, margin: float, limit: int) -> tuple[int, int]:
    length = min(max(round(end - start + 2 * margin), _MIN_CROP), limit)
    first = min(max(round((start + end - length) / 2), 0), limit - length)
    return first, first + length
