"""The sign, saved as people save photos, gets the clean photo's answer."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from signqa import images
from tests.serving.harness import QUESTION
from tests.test_images import encode


def turned(photo, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode(photo.transpose(Image.Transpose.ROTATE_90), format, exif=exif.tobytes())


def deep(photo):
    return encode(Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 257), "PNG")


def on_transparency(photo):
    """Black ink whose shape is in the alpha channel alone."""
    layer = Image.new("RGBA", photo.size)
    layer.putalpha(photo.convert("L").point(lambda value: 255 - value))
    return encode(layer, "PNG")


def huge(photo):
    scale = (50e6 / (photo.width * photo.height)) ** 0.5
    size = round(photo.width * scale), round(photo.height * scale)
    return encode(photo.resize(size, Image.Resampling.BILINEAR), "JPEG")


SAVED_AS = {
    **{format: lambda photo, format=format: encode(photo, format) for format in images.FORMATS},
    "turned JPEG": lambda photo: turned(photo, "JPEG"),
    "turned HEIC": lambda photo: turned(photo, "HEIF"),
    "CMYK": lambda photo: encode(photo.convert("CMYK"), "JPEG"),
    "grey": lambda photo: encode(photo.convert("L"), "JPEG"),
    "16-bit": deep,
    "alpha": on_transparency,
    "50 megapixels": huge,
}


@pytest.mark.parametrize("kind", SAVED_AS)
def test_the_answer_is_the_clean_photos(server, pipeline, sign, kind):
    clean = pipeline.ask(sign, QUESTION).answer
    with Image.open(sign) as photo:
        form = {"data": {"question": QUESTION}, "files": {"image": SAVED_AS[kind](photo)}}
    reply = server.http.post("/v1/answer", **form).json()
    assert clean and (reply["answer"], reply["stored"]) == (clean, True)
