import os
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from signqa.answering.prediction import Evidence
from signqa.drawing.boxes import COLOUR, draw
from signqa.drawing.files import plan_drawings
from signqa.drawing.labels import Rectangle, place
from signqa.errors import SignqaError

GREY = (128, 128, 128)


def box(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom)


@pytest.fixture
def ink(tmp_path):
    """The white pixels of a label, drawn on a grey photo."""

    def ink(text, size=(400, 300), at=(40, 100, 300, 130)):
        Image.new("RGB", size, GREY).save(tmp_path / "in.bmp")
        return np.asarray(draw(tmp_path / "in.bmp", [Evidence(text, box(*at))])).min(2) > 160

    return ink


def test_boxes_are_drawn_on_the_upright_photo(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (200, 400), GREY).save(tmp_path / "in.png", exif=exif)
    drawn = draw(tmp_path / "in.png", [Evidence("A", box(250, 50, 390, 90))])
    assert (drawn.size, dict(drawn.getexif())) == ((400, 200), {})
    assert (drawn.getpixel((300, 50)), drawn.getpixel((300, 70))) == (COLOUR, GREY)


def test_every_mark_shows(ink):
    letters = "AÂẤẦẨẪẬĂẮẰẲẴẶOƠỚỞUƯỮỰDĐ\uffff"  # the last is drawn as a missing glyph
    assert len({ink(letter).tobytes() for letter in letters}) == len(letters)


def test_a_label_is_whole_at_the_edges(ink):
    corners = (0, 0, 20, 30), (380, 270, 400, 300)
    assert {ink("ẪN Ự", at=at).sum() for at in corners} == {ink("ẪN Ự").sum()}


def test_a_long_label_wraps(ink):
    assert ink("NGUYỄN " * 16).sum() == pytest.approx(16 * ink("NGUYỄN").sum(), rel=0.1)


@pytest.mark.parametrize("size", [(30, 10), (400, 300), (3000, 2000)])
def test_a_small_line_gets_a_legible_label_at_any_size(ink, size):
    white = ink("H", size, at=(2, 2, 20, 6))
    assert white.any(axis=1).sum() >= max(9, white.shape[1] / 150)


def test_a_label_avoids_other_labels():
    own, above = Rectangle(10, 50, 90, 70), Rectangle(0, 30, 100, 50)
    assert place((80, 20), own, (100, 100), [], [own]) == (10, 30, 90, 50)
    assert place((80, 20), own, (100, 100), [above], [own]) == (10, 70, 90, 90)


@pytest.fixture
def album(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/a.jpg", "in/a.png", "in/deep/a.jpg", "other/A.jpg"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


def test_several_photos_get_a_file_each(album):
    plan = plan_drawings(["in", "other/A.jpg"], Path("out"))
    assert {photo: str(path) for photo, path in plan.items()} == {
        "in/a.jpg": "out/a.png",
        "in/a.png": "out/a-2.png",
        "in/deep/a.jpg": "out/deep/a.png",
        "other/A.jpg": "out/A-3.png",
    }


def test_one_photo_goes_to_a_file_or_into_an_existing_folder(album):
    assert plan_drawings(["in/a.jpg"], Path("b.jpg")) == {"in/a.jpg": Path("b.jpg")}
    assert plan_drawings(["in/a.jpg"], Path("other")) == {"in/a.jpg": Path("other/a.png")}


@pytest.mark.parametrize(
    ("sources", "target", "cause"),
    [
        (["in"], "in", "overwrite the input in/a.png"),
        (["in"], "new/../in", "overwrite the input in/a.png"),
        (["in/a.jpg", "in/a.png"], "in", "overwrite the input in/a.png"),
        (["in/a.png"], "link.png", "overwrite the input in/a.png"),
        (["in"], "out.png", "names a folder"),
        (["in", "ab" * 32], "out", "give the file"),
    ],
)
def test_refusals(album, sources, target, cause):
    os.link("in/a.png", "link.png")
    with pytest.raises(SignqaError, match=cause):
        plan_drawings(sources, Path(target))
