"""What happens around SwinTextSpotter's networks: spelling, outlines and lines."""

import tracemalloc
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.words import Words
from signqa import Pipeline
from signqa.answerers import predict
from signqa.images import decode as decode_image
from signqa.language.colours import colour_key
from signqa.language.phonology import TONES, _toneless, parse
from signqa.spotting.alphabet import SYMBOLS, decode, repair_tones
from signqa.spotting.finding import find_words
from signqa.spotting.lines import in_lines
from signqa.spotting.polygons import distinct, outline
from signqa.spotting.spec import DETECTOR, MAX_SYMBOLS, RECOGNISER, STEP, SpotterSpec

# The ids of the authors' table, by combining mark.
MARKS = dict(
    zip("\u0300\u0301\u0323\u0309\u0303\u0306\u0302\u031b\u2011", range(96, 105), strict=True)
)
WORDS = """huế thuở hòa THỦY quý QUỐC gì giữa giếng người rượu khuỷu ngoài xoóng Đường đẹp
ĐT: 0966 Nguyễn TP.Huế, (Phở) café wi-fi"""
SYLLABLES = sorted({x for bare in _toneless() for tone in TONES if (x := parse(bare + tone))})


def ids(word):
    """As VinText is labelled for training: the tone comes last."""
    parts = unicodedata.normalize("NFD", word).replace("Đ", "D-").replace("đ", "d\u2011")
    return [MARKS.get(c, ord(c) - 31) for c in sorted(parts, key=lambda c: c in TONES)]


@pytest.mark.parametrize("word", WORDS.split())
def test_words_are_spelled_back(word):
    assert decode(ids(word)) == word


def test_every_syllable_gets_its_tone_on_the_right_vowel():
    assert len(SYLLABLES) > 10_000
    assert [x for x in SYLLABLES if decode(ids(x.spellings[0])) not in x.spellings] == []


@given(st.sampled_from(SYLLABLES), st.sampled_from([str.lower, str.title, str.upper]), st.data())
def test_case_and_punctuation_do_not_move_a_tone(syllable, case, data):
    before, after = (data.draw(st.sampled_from(["", "(", "25", ".", '"'])) for _ in "ab")
    forms = [before + case(form) + after for form in syllable.spellings]
    assert decode(ids(forms[0])) in forms
    assert [repair_tones(form) for form in forms] == forms
    bare = case(syllable._replace(tone="").spellings[0])
    at = data.draw(st.integers(1, len(bare)))
    misplaced = unicodedata.normalize("NFC", bare[:at] + syllable.tone + bare[at:])
    if bare[at - 1].lower() in "aăâeêioôơuưy":
        assert repair_tones(before + misplaced + after) in forms


@given(st.lists(st.integers(1, len(SYMBOLS) - 1) | st.sampled_from([*MARKS.values(), 66, 80, 86])))
def test_any_symbols_give_clean_text(symbols):
    text = decode(symbols)
    assert text == " ".join(text.split())
    for letter in text:
        marks = unicodedata.normalize("NFD", letter)[1:]
        assert letter not in MARKS and sum(mark in TONES for mark in marks) <= 1


def test_the_original_decoders_spellings_are_repaired():
    assert repair_tones("Húê, thủơ xóóng Hà-Nội résumé") == "Huế, thuở xoóng Hà-Nội résumé"


def test_an_outline_follows_its_mask():
    mask = np.zeros((28, 28), np.float32)
    assert outline(mask, np.float32([0, 0, 50, 50])) is None
    mask[7:21, :14] = 1
    assert outline(mask, np.float32([10, 0, 10, 50])) is None
    for scale in 1, 30:  # a large box is sampled more coarsely
        polygon = outline(mask, np.float32([100, 50, 380, 106]) * scale) / scale
        assert np.allclose([polygon.min(0), polygon.max(0)], [(100, 64), (240, 92)], atol=1)
    mask[7:21, 20:] = 1  # a word in two pieces
    assert outline(mask, np.float32([100, 50, 380, 106]))[:, 0].max() > 378


def test_duplicates_go_by_outline_and_not_by_box():
    rising = np.array([(0, 90), (90, 0), (100, 10), (10, 100)])
    falling = np.array([(10, 0), (100, 90), (90, 100), (0, 10)])
    assert distinct({5: rising, 2: rising + 1, 7: falling}) == [5, 7]


class Scripted:
    """Networks that find the given (text, box, score) triples, and count their work."""

    def __init__(self, *words):
        self.texts, self.boxes, self.scores = zip(*words, strict=True)
        self.read, self.steps = [], 0

    def find(self):
        networks = {DETECTOR: self.detect, RECOGNISER: self.recognise, STEP: self.step}
        spec = SpotterSpec(short_side=100, long_side=200)
        return find_words(networks, spec, np.zeros((200, 400, 3), np.uint8))

    def detect(self, feed, keep):
        return {
            "levels": None,
            "scores": np.outer(self.scores, [1, 0.9]),
            "boxes": np.float32(self.boxes),
            "masks": np.ones((len(self.texts), 28, 28), np.float32),
            "features": np.arange(len(self.texts), dtype=np.float32)[:, None],
        }

    def recognise(self, feed, keep):
        numbers = feed["queries"][:, 0].astype(int)
        self.read += numbers.tolist()
        return {"memory": numbers, "keys": numbers[:, None, None], "features": -feed["queries"]}

    def step(self, feed):
        self.steps += 1
        at = int(feed["state"][0, 0])
        # What follows a word's end must not be kept.
        symbols = [[*ids(self.texts[number]), 0, *[66] * at][at] for number in feed["memory"]]
        return {"logits": np.eye(len(SYMBOLS))[symbols], "next_state": feed["state"] + 1}


def test_only_distinct_likely_words_are_read_and_only_to_their_end():
    script = Scripted(
        ("BÒ", (60, 10, 90, 30), 0.8),
        ("PHO", (11, 10, 51, 30), 0.7),
        ("PHỞ", (10, 10, 50, 30), 0.9),
        ("faint", (10, 50, 50, 70), 0.49),
        ("", (100, 50, 150, 70), 0.6),
        ("outside", (210, 10, 250, 30), 0.99),
    )
    words = script.find()
    assert (words.texts, script.read, script.steps) == (
        ["PHỞ", "BÒ"],
        [2, 0, 4],
        len(ids("PHỞ")) + 1,
    )
    assert words.boxes.tolist() == [[20, 20, 100, 60], [120, 20, 180, 60]]
    assert (words.det_features.tolist(), words.rec_features.tolist()) == ([[2], [0]], [[-2], [0]])


def test_a_word_that_never_ends_is_cut():
    assert Scripted(("x" * 300, (0, 0, 50, 20), 0.9)).find().texts == ["x" * MAX_SYMBOLS]


def words_at(texts, polygons, outlined=True):
    boxes = np.array([[*polygon.min(0), *polygon.max(0)] for polygon in polygons])
    numbers = np.arange(len(texts))[:, None]
    return Words(
        2000,
        2000,
        texts,
        boxes,
        np.full(len(texts), 0.9),
        numbers,
        numbers,
        polygons=polygons * outlined,
    )


@given(st.integers(-40, 40), st.booleans(), st.randoms())
def test_tilted_words_in_any_order_form_their_lines(degrees, outlined, random):
    rows = ["NHÀ THUỐC AN KHANG", "Số 1 ở Nguyễn Huệ", "0903 456 789"]
    angle = np.radians(degrees if outlined else degrees / 5)  # boxes alone do not show a tilt
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    placed = []
    for top, height, row in zip((0, 80, 130), (60, 36, 36), rows, strict=True):
        left = 0
        for text in row.split():
            right, bottom = left + 0.6 * height * len(text), top + height
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            placed.append((text, np.array(corners) @ turn + 800))
            left = right + 0.4 * height
    random.shuffle(placed)
    texts, polygons = map(list, zip(*placed, strict=True))
    reading, words = in_lines(words_at(texts, polygons, outlined))
    assert [line.text for line in reading.lines] == rows
    assert words.texts == " ".join(rows).split() == [texts[i] for i in words.det_features[:, 0]]
    restored = Words.from_arrays(words.to_arrays())
    assert len(restored.polygons) == len(texts) * outlined
    assert all(map(np.allclose, restored.polygons, words.polygons))


def test_words_that_run_down_form_a_line_but_tall_letters_do_not():
    tall = np.array([(0, 0), (30, 0), (30, 100), (0, 100)], float)
    polygons = [tall + np.array([0, 115]), tall]
    [line] = in_lines(words_at(["NGHỈ", "KHÁCH"], polygons))[0].lines
    assert (line.text, line.box) == ("KHÁCH NGHỈ", ((30, 0), (30, 215), (0, 215), (0, 0)))
    assert len(in_lines(words_at(["1", "2"], polygons))[0].lines) == 2


def test_distant_words_and_words_of_no_size_stay_apart():
    square = np.array([(0, 0), (80, 0), (80, 30), (0, 30)], float)
    polygons = [square, square + np.array([300, 0]), square * 0 + 500, square * 0 + 500]
    reading, _ = in_lines(words_at(["CƠM", "TẤM", "a", "b"], polygons))
    assert sorted(line.text for line in reading.lines) == ["CƠM", "TẤM", "a", "b"]


def test_a_page_of_words_is_joined_without_comparing_every_pair():
    word = np.array([(0, 0), (60, 0), (60, 20), (0, 20)], float)
    polygons = [word + np.array([70 * x, 30 * y]) for y in range(20) for x in range(25)]
    words = words_at(["chữ"] * len(polygons), polygons)
    tracemalloc.start()
    try:
        reading, _ = in_lines(words)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [len(line.text.split()) for line in reading.lines] == [25] * 20
    assert peak < 8 * len(polygons) ** 2  # one number for each pair


def test_the_default_answerer_works_on_grouped_words(sign):
    image, pipeline = decode_image(sign.read_bytes()), Pipeline()
    [(lines, arrays)] = pipeline.reader.read_words([image])
    words = Words.from_arrays(arrays)
    reading, _ = in_lines(words.take(list(reversed(range(len(words.texts))))), image)
    assert [line.text for line in reading.lines] == [line.text for line in lines.lines]
    name = reading.lines[1]
    assert (colour_key(name.text_colour), colour_key(name.background_colour)) == ("yellow", "red")
    [prediction] = predict(pipeline.answerer, [(reading, "Số điện thoại của quán là gì?")])
    assert prediction.answer == "0903 456 789"
