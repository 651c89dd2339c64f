"""Decoding, respelling, ordering and colours, on inputs made by hand."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signqa.language.colours import PALETTE, colour_key
from signqa.language.syllables import SyllableCounts, SyllableModel
from signqa.reading.alphabet import ALPHABET, BLANK, INDEX
from signqa.reading.ctc import best_path
from signqa.reading.marks import settle_marks
from signqa.reading.order import reading_order
from signqa.reading.paint import measure_colours


def scores(columns):
    """Each column is a character, or chances by character. A blank follows each."""
    table = np.full((2 * len(columns) + 1, len(ALPHABET)), 1e-9)
    table[::2, BLANK] = 1
    for row, column in zip(table[1::2], columns, strict=True):
        for character, chance in ({column: 1} if isinstance(column, str) else column).items():
            row[INDEX[character]] = chance
    return np.log(table)


@given(st.text(ALPHABET[1:], max_size=20))
def test_clear_scores_decode_to_their_text(text):
    assert best_path(scores(text)).text == text


def test_doubt_about_marks_neither_drops_nor_doubles_a_letter():
    assert best_path(scores([{"\0": 0.4, "ò": 0.35, "ó": 0.25}])).text == "ò"
    assert best_path(scores([{"ò": 0.6, "Ò": 0.4}, "Ò"])[[1, 3]]).text.lower() == "ò"


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ([*"VUI L", {"Ô": 0.6, "Ò": 0.4}, *"NG"], "VUI LÒNG"),
        ([*"BỘ L", {"Ô": 0.6, "Ò": 0.4}, *"NG"], "BỘ LÔNG"),
        ([*"VUI LÔNG"], "VUI LÔNG"),  # clearly printed so
        ([*"VUI L", {"O": 0.6, "Ò": 0.4}, *"NG"], "VUI LONG"),  # a sign without marks
        ([*"bộ vui.l", {"o": 0.6, "ò": 0.4}, *"ng.vn"], "bộ vui.long.vn"),
        ([*"bộ 0", {"8": 0.6, "B": 0.4}, *" Sony"], "bộ 08 Sony"),
    ],
)
def test_the_syllable_model_settles_only_doubtful_marks(columns, wanted):
    shares = {"vui": 0.1, "bộ": 0.1, "lông": 0.01, "lòng": 0.01, "sóny": 0.1}
    model = SyllableModel(SyllableCounts(shares=shares, followers={"vui": {"lòng": 9}}))
    assert settle_marks(best_path(scores(columns)), model) == wanted


@given(st.floats(-np.pi, np.pi), st.permutations(range(6)))
def test_two_signs_are_read_one_after_the_other_at_any_tilt(angle, shuffle):
    places = [(0, 0, 90), (100, 2, 90), (0, 30, 190), (0, 60, 150), (400, 5, 150), (400, 35, 150)]
    quads = np.array([[(x, y), (x + w, y), (x + w, y + 20), (x, y + 20)] for x, y, w in places])
    turned = quads @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    assert [shuffle[i] for i in reading_order([turned[i] for i in shuffle])] == list(range(6))


@pytest.mark.parametrize(
    ("ink", "ground"),
    [
        ("white", "blue"),
        ("yellow", "red"),
        ("red", "white"),
        ("black", "yellow"),
        ("green", "white"),
    ],
)
def test_colours_survive_blur(ink, ground):
    crop = np.full((48, 200, 3), PALETTE[ground][1], np.uint8)
    cv2.putText(crop, "COM TAM", (10, 37), cv2.FONT_HERSHEY_SIMPLEX, 1.2, PALETTE[ink][1], 3)
    measured = measure_colours(cv2.GaussianBlur(crop, (0, 0), 1.2))
    assert tuple(map(colour_key, measured)) == (ink, ground)


def test_a_blank_crop_has_one_colour():
    assert measure_colours(np.full((48, 32, 3), 9, np.uint8)) == ((9, 9, 9), (9, 9, 9))
