"""A photo that is kept loses its location, and nothing of its picture."""

import io
import random
import struct
from contextlib import suppress

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from signqa import images
from signqa.errors import BadImage
from tests.test_images import PHOTO, encode

PLACE = "Ben Thanh market"
SECONDS = 471_123  # of latitude, in ten-thousandths
WITH_EXIF = ["JPEG", "MPO", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"]


def xmp(attributes=""):
    description = f'<rdf:Description {attributes} exif:GPSAreaInformation="{PLACE}"/>'
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF>{description}</rdf:RDF></x:xmpmeta>'


def located(format, orientation=None, packet=None, endian="<", **options):
    packet = packet or xmp()
    exif = Image.Exif()
    exif.endian = endian
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitudeRef: "N",
        ExifTags.GPS.GPSLatitude: (10, 46, TiffImagePlugin.IFDRational(SECONDS, 10_000)),
        ExifTags.GPS.GPSMapDatum: PLACE,
    }
    if format == "TIFF":
        exif[ExifTags.Base.XMLPacket] = packet.encode()
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", packet, zip=True)
    if format in ("MPO", "TIFF"):
        options |= {"save_all": True, "append_images": [PHOTO.rotate(180)]}
    return encode(PHOTO, format, exif=exif.tobytes(), xmp=packet.encode(), pnginfo=text, **options)


def traces(data):
    image = Image.open(io.BytesIO(data))
    return [
        bool(image.getexif().get_ifd(ExifTags.IFD.GPSInfo)),
        any(struct.pack(f"{order}I", SECONDS) in data for order in "<>"),
        PLACE.encode() in data,
        PLACE in str(image.info),
    ]


def assert_stripped(data):
    assert any(traces(data))
    stripped = images.strip_location(data)
    assert not any(traces(stripped))
    assert np.array_equal(images.decode(stripped), images.decode(data))


@pytest.mark.parametrize("format", WITH_EXIF)
@pytest.mark.parametrize(("orientation", "endian"), [(None, "<"), (6, ">"), (7, "<")])
def test_exif_and_xmp(format, orientation, endian):
    data = located(format, orientation, endian=endian)
    assert all(traces(data))
    assert_stripped(data)


@pytest.mark.parametrize("format", WITH_EXIF)
def test_a_photo_that_only_xmp_turns_stays_upright(format):
    assert_stripped(located(format, packet=xmp('tiff:Orientation="6"')))


def test_other_layouts():
    assert_stripped(located("TIFF", big_tiff=True))
    assert_stripped(located("JPEG", progressive=True, comment=PLACE))
    assert_stripped(located("JPEG", restart_marker_rows=1))
    assert_stripped(encode(PHOTO.convert("CMYK"), "JPEG", comment=PLACE))
    assert_stripped(encode(PHOTO.convert("P"), "PNG", transparency=0) + PLACE.encode())
    assert_stripped(encode(PHOTO, "TIFF", tiffinfo={ExifTags.Base.ImageResources: PLACE.encode()}))


def test_xmp_in_a_gif():
    trailer = bytes([1, *range(255, -1, -1), 0])
    block = b"\x21\xff\x0bXMP DataXMP" + xmp().encode() + trailer
    assert_stripped(encode(PHOTO, "GIF")[:-1] + block + b";")


@pytest.mark.parametrize("format", ["JPEG", "HEIF"])
def test_a_motion_photos_video(format):
    assert_stripped(encode(PHOTO, format) + struct.pack(">I4s16s", 24, b"mpvd", PLACE.encode()))


@pytest.mark.parametrize("format", images.FORMATS)
def test_a_file_with_nothing_to_hide_is_kept_as_it_is(format):
    data = encode(PHOTO, format)
    assert images.strip_location(data) == data


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", WITH_EXIF)
def test_damaged_metadata_does_not_cost_the_picture(format):
    rng, clean = random.Random(0), located(format, 6)
    for _ in range(60):
        data = bytearray(clean)
        data[rng.randrange(min(len(data), 700))] = rng.randrange(256)
        pixels = None
        with suppress(BadImage):
            pixels = images.decode(bytes(data))
        if pixels is not None:
            assert np.array_equal(images.decode(images.strip_location(bytes(data))), pixels)
