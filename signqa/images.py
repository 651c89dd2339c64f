"""The one image decoder: bytes in, upright RGB pixels out."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageStat, UnidentifiedImageError

from signqa.errors import BadImage, ImageTooLarge, reason
from signqa.storing import location

MAX_BYTES = 64 << 20
MAX_PIXELS = 80_000_000
# Pillow knows many more, some of which run outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF")
_PALE = 200

pillow_heif.register_heif_opener()


def image_id(data: bytes) -> str:
    """The SHA-256 of the file's bytes, in hex."""
    return hashlib.sha256(data).hexdigest()


def check_byte_count(count: int) -> None:
    """Raises `ImageTooLarge` for a file of more than `MAX_BYTES`."""
    if count > MAX_BYTES:
        raise ImageTooLarge(f"the image is larger than the limit of {MAX_BYTES >> 20} MiB")


def pixel_count(data: bytes) -> int:
    """Width times height, from the header alone. Checks the format and both limits."""
    with _opened(data) as image:
        return image.width * image.height


def decode(data: bytes) -> NDArray[np.uint8]:
    """A read-only (height, width, 3) array of the first frame. Raises `BadImage`."""
    with _opened(data) as image:
        image.load()
        # Odd metadata must not cost the photo. Pillow turns the pixels before it rewrites the tags.
        with suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(_to_rgb(image))


def strip_location(data: bytes) -> bytes:
    """The file without EXIF's GPS fields or XMP. It decodes to the same upright pixels."""
    with _opened(data) as image:
        if image.format in ("JPEG", "MPO"):
            return location.rebuilt_jpeg(data, _orientation(image))
        if image.format == "PNG":
            return location.rebuilt_png(data, _orientation(image))
        if image.format == "HEIF":  # slow to decode, but it tells how far its EXIF reaches
            return location.overwritten(data, len((image.info.get("exif") or b"")[6:]))
    stripped = location.overwritten(data, len(data))
    if stripped == data:
        return data
    # Damaged metadata can point into the picture.
    pixels = decode(data)
    with suppress(BadImage):
        if np.array_equal(decode(stripped), pixels):
            return stripped
    lossless = io.BytesIO()
    Image.fromarray(pixels).save(lossless, "PNG")
    return lossless.getvalue()


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # as in `decode`
        if (value := image.getexif()[ExifTags.Base.Orientation]) in range(2, 9):
            return int(value)
    return 1


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    check_byte_count(len(data))
    if not data:
        raise BadImage("not an image: it is empty")
    limit = f"the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageTooLarge(f"the image is {image.width}x{image.height}, past {limit}")
            yield image
    except (BadImage, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageTooLarge(f"the image is past {limit}") from error
    except UnidentifiedImageError as error:
        # A file that is cut in its header, or a HEIF cut anywhere, is not recognised either.
        known = ", ".join(FORMATS)
        raise BadImage(f"not an image in a supported format ({known}), or truncated") from error
    except Exception as error:  # each codec fails in its own way
        raise BadImage(f"the image is damaged or truncated: {reason(error)}") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    # `convert` alone would clip deep samples to white and turn transparent pixels black.
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):  # these have no fixed range
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0).clip(min=0)
        image = Image.fromarray((values / (values.max() or 1) * 255).round().astype(np.uint8))
    elif image.has_transparency_data:
        layer = image.convert("RGBA")
        # White lettering must not vanish into its backdrop.
        ink = ImageStat.Stat(layer.convert("L"), layer.getchannel("A"))
        image = Image.new("RGB", image.size, "black" if ink.mean[0] > _PALE else "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")
