import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from signqa import images, photos
from signqa.errors import BadImage, ImageTooLarge

# Six blocks of colour, so that any flip or turn shows.
BLOCKS = [[(220, 30, 30), (30, 220, 30), (30, 30, 220)], [(0, 0, 0), (128,) * 3, (255,) * 3]]
PIXELS = np.array(BLOCKS, np.uint8).repeat(32, 0).repeat(32, 1)
PHOTO = Image.fromarray(PIXELS)
# For each EXIF orientation, how a camera would have laid the upright pixels down.
AS_STORED = {
    1: PIXELS,
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.swapaxes(0, 1),
    6: np.rot90(PIXELS),
    7: PIXELS[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PIXELS, -1),
}


def encode(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def assert_decodes_to(data, expected):
    pixels = images.decode(data)
    assert (pixels.shape, pixels.dtype) == (expected.shape, np.uint8)
    assert np.abs(pixels.astype(int) - expected).mean() < 5


def png_claiming(width, height):
    data = bytearray(encode(PHOTO, "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize("format", images.FORMATS)
def test_each_format(format):
    assert_decodes_to(encode(PHOTO, format), PIXELS)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", AS_STORED)
def test_photos_come_out_upright(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(AS_STORED[orientation])
    assert_decodes_to(encode(stored, format, exif=exif.tobytes()), PIXELS)


def test_damaged_exif_does_not_cost_the_photo():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Make] = "maker"
    # Retags the text as a resolution, which Pillow can read but cannot write back.
    mistyped = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert_decodes_to(encode(Image.fromarray(AS_STORED[6]), "JPEG", exif=mistyped), PIXELS)
    for format in ("JPEG", "PNG", "WEBP"):
        assert_decodes_to(encode(PHOTO, format, exif=b"Exif\0\0rubbish rubbish"), PIXELS)


def test_cmyk_and_multi_picture_jpegs():
    assert_decodes_to(encode(PHOTO.convert("CMYK"), "JPEG"), PIXELS)
    second = Image.new("RGB", PHOTO.size)
    assert_decodes_to(encode(PHOTO, "MPO", save_all=True, append_images=[second]), PIXELS)


@pytest.mark.parametrize(
    ("format", "dtype", "scale"),
    [("PNG", "u1", 1), ("PNG", "<u2", 257), ("TIFF", ">u2", 257), ("TIFF", "f4", 1 / 255)],
)
def test_grey_of_any_depth(format, dtype, scale):
    grey = Image.fromarray((PIXELS[..., 0].astype(float) * scale).astype(dtype))
    assert_decodes_to(encode(grey, format), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF")])
@pytest.mark.parametrize(("ink", "backdrop"), [(0, 255), (255, 0)])
def test_text_on_transparency_stays_visible(mode, format, ink, backdrop):
    layer = Image.new("RGBA", (4, 1), (0, 0, 0, 0))
    assert images.decode(encode(layer.convert(mode), format)).min() == 255
    layer.putpixel((0, 0), (ink, ink, ink, 255))
    pixels = images.decode(encode(layer.convert(mode), format))
    assert pixels[0].tolist() == [[ink] * 3] + [[backdrop] * 3] * 3


def test_a_50_megapixel_photo_is_allowed():
    assert images.decode(encode(Image.new("L", (8192, 6144)), "JPEG")).shape == (6144, 8192, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 12_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(ImageTooLarge, match="80 megapixels"):
        images.decode(png_claiming(side, side))


def test_too_many_bytes_are_refused(tmp_path):
    with pytest.raises(ImageTooLarge, match="64 MiB"):
        images.decode(bytes(images.MAX_BYTES + 1))
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(images.MAX_BYTES + 1)
    with pytest.raises(ImageTooLarge):
        photos.load(tmp_path / "huge.jpg")


@pytest.mark.parametrize(
    "data", [b"", b"hello", encode(PHOTO, "EPS"), encode(PHOTO, "PPM")], ids=len
)
def test_other_files_are_not_images(data):
    with pytest.raises(BadImage, match="not an image"):
        images.decode(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", images.FORMATS)
def test_a_cut_file_is_refused_as_damaged(format):
    data = encode(PHOTO, format)
    with pytest.raises(BadImage, match="or truncated"):
        images.decode(data[: len(data) * 3 // 4])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", images.FORMATS)
def test_random_damage_gives_pixels_or_a_one_line_error(format):
    rng, clean = random.Random(0), encode(PHOTO, format)
    for _ in range(40):
        data = bytearray(clean)
        for _ in range(3):
            data[rng.randrange(min(len(data), 600))] = rng.randrange(256)
        try:
            assert images.decode(bytes(data)).shape[2] == 3
        except BadImage as error:
            assert "\n" not in str(error)


def test_folders_give_their_photos_in_name_order(tmp_path):
    wanted = ["a.HEIC", "biển hiệu.JPG", "sub/c.png"]
    for name in [*reversed(wanted), "notes.txt", "._a.jpg", ".thumbnails/d.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = list(photos.find([str(tmp_path), "named.bin"]))
    assert found == [*(str(tmp_path / name) for name in wanted), "named.bin"]
