"""The bundled reader, on rendered signs."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from featurestore.words import Words
from signqa.images import decode
from signqa.language.colours import colour_key
from signqa.reading.reader import Reader
from signqa.runtime import CPU
from training.reader.fonts import load_font

SIGN = ["PHỞ BÒ", "HOÀNG GIA", "ĐC: 25 Nguyễn Huệ, Quận 1", "ĐT: 0903 456 789"]
ADDRESS = "Số 128 đường Nguyễn Thị Minh Khai, Phường Võ Thị Sáu, Quận 3, Thành phố Hồ Chí Minh"


@pytest.fixture(scope="module")
def reader():
    return Reader()


@pytest.fixture(scope="module")
def cropper():
    return Reader(crop=True)


def render(text, margin=120, dotted=False):
    font = load_font("arimo")
    image = Image.new("RGB", (int(font.getlength(text)) + 2 * margin, 50 + 2 * margin), "white")
    draw = ImageDraw.Draw(image)
    for x in range(0, image.width * dotted, 14):
        for y in range(0, image.height, 14):
            draw.ellipse((x, y, x + 3, y + 3), "darkgrey")
    draw.text((margin, margin), text, "navy", font)
    return np.asarray(image)


def texts(reading):
    return [line.text for line in reading.lines]


def test_the_example_sign(reader, sign):
    [reading] = reader.read([decode(sign.read_bytes())])
    assert texts(reading) == SIGN
    name = reading.lines[1]
    assert (colour_key(name.text_colour), colour_key(name.background_colour)) == ("yellow", "red")
    assert np.allclose(name.box, [(115, 235), (885, 210), (890, 355), (120, 380)], atol=25)
    assert 0.8 < name.confidence <= 1


@pytest.mark.parametrize(
    "text",
    [
        "BẮT BUỘC ĐỘI MŨ",  # capitals keep their marks
        "QUYẾT ĐỊNH",  # no vowel vanishes
        "Đường đi Dĩ An dễ đi",
        "ấm áp ẩm thực",  # acute and hook above a circumflex
        "25",
        "Phở",
        "0966 000 111",  # repeated digits
        "CUA HANG DIEN MAY",  # printed without marks
        "www.hoanggia.com.vn",
        ADDRESS,
    ],
)
def test_faults_common_in_other_readers(reader, text):
    assert " ".join(texts(reader.read([render(text)])[0])) == text


def test_a_dotted_background_is_not_punctuation(reader):
    assert texts(reader.read([render("Họ và tên", dotted=True)])[0]) == ["Họ và tên"]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_photo_on_its_side_or_upside_down(reader, sign, turns):
    image = np.ascontiguousarray(np.rot90(decode(sign.read_bytes()), turns))
    [reading] = reader.read([image])
    assert texts(reading) == SIGN
    # The name's box, painted and turned upright again, lies where the name does.
    painted = Image.new("1", (reading.width, reading.height))
    ImageDraw.Draw(painted).polygon(reading.lines[1].box, 1)
    upright = painted.rotate(-90 * turns, expand=True)
    assert np.allclose(upright.getbbox(), (115, 210, 890, 380), atol=25)


@pytest.mark.parametrize("word", ["HOTEL", "KARAOKE", "MASSAGE"])
def test_stacked_letters_make_a_word(reader, word):
    image = Image.new("RGB", (400, 600), "darkred")
    stack = "\n".join(word)
    ImageDraw.Draw(image).text((180, 100), stack, "white", load_font("arimo"), align="center")
    assert texts(reader.read([np.asarray(image)])[0]) == [word]


@pytest.mark.parametrize("text", ["1", "7", "A", "&", "ở", "Q.1"])
def test_a_tight_crop_of_a_character_or_two(cropper, text):
    image = Image.fromarray(render(text))
    crop = np.asarray(image.crop(ImageOps.invert(image).getbbox()))
    padded = np.pad(crop, ((3, 3), (3, 3), (0, 0)), constant_values=255)
    [read] = texts(cropper.read([padded])[0])
    assert read.lower() == text.lower()  # alone, ở and Ở look the same


@pytest.mark.parametrize("shape", [(1, 1), (2, 40000), (40000, 2), (300, 300)])
@pytest.mark.parametrize("crop", [False, True])
def test_a_blank_image_of_any_shape_has_no_lines(reader, cropper, shape, crop):
    assert (cropper if crop else reader).read([np.full((*shape, 3), 200, np.uint8)])[0].lines == ()


def test_a_very_long_line_is_not_squashed(cropper):
    text = " - ".join([ADDRESS] * 6)
    assert texts(cropper.read([render(text, margin=6)])[0]) == [text]


def test_crops_read_the_same_alone_and_together(cropper):
    words = ["1234", "5678", "9012", "3456", "Nguyễn", ADDRESS]
    crops = [render(word, margin=6) for word in words]
    together = cropper.read(crops)
    assert together == [cropper.read([crop])[0] for crop in crops]
    assert [texts(reading) for reading in together] == [[word] for word in words]


def test_settings_change_the_fingerprint(reader):
    others = Reader(crop=True), Reader(quality="fast"), Reader(quality="best")
    assert len({each.fingerprint for each in (reader, *others)}) == 4
    assert Reader(runtime=CPU).fingerprint == reader.fingerprint


@pytest.mark.parametrize("turns", [0, 1, 2])
def test_words_have_their_own_boxes_and_features(reader, turns):
    pieces = ["NHÀ THUỐC ", "AN ", "KHANG ", "AN"]
    image = np.ascontiguousarray(np.rot90(render("".join(pieces)), turns))
    [(reading, arrays)] = reader.read_words([image])
    words = Words.from_arrays(arrays)
    assert [reading] == reader.read([image])
    assert words.texts == "".join(pieces).split()
    assert (words.det_features.shape, words.rec_features.shape) == ((5, 96), (5, 384))
    assert (words.scores > 0.8).all()

    font = load_font("arimo")
    start, end = (120 + font.getlength(text) for text in ("NHÀ THUỐC AN ", "NHÀ THUỐC AN KHANG"))
    length = max(image.shape)
    wanted = (length - end, length - start) if turns else (start, end)
    assert np.allclose(words.boxes[3, turns % 2 :: 2], wanted, atol=20)
    distances = np.linalg.norm(words.rec_features[:4] - words.rec_features[4], axis=1)
    assert distances.argmin() == 2  # the other AN


def test_a_sideways_photo_gives_the_upright_features(reader, sign):
    image = decode(sign.read_bytes())
    (_, upright), (_, sideways) = reader.read_words([image, np.rot90(image).copy()])
    assert np.allclose(upright["det_features"], sideways["det_features"], atol=0.3)
    assert not np.allclose(upright["det_features"][0], upright["det_features"][-1], atol=0.3)


def test_words_of_a_crop_and_of_nothing(reader, cropper):
    [(_, arrays)] = cropper.read_words([render("CƠM TẤM", margin=6)])
    assert Words.from_arrays(arrays).texts == ["CƠM", "TẤM"]
    [(_, arrays)] = reader.read_words([np.zeros((40, 40, 3), np.uint8)])
    assert (arrays["det_features"].shape, arrays["rec_features"].shape) == ((0, 96), (0, 384))
