import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signqa.reading.alphabet import ALPHABET
from signqa.text import canonical, normalise, strip_marks, tone_placements, word_spans, words

sign_text = st.text(ALPHABET[1:], max_size=30)


def test_the_alphabet_has_every_vietnamese_letter():
    marked = [c for c in ALPHABET if not c.isascii()]
    assert len(marked) + len("aeiouyAEIOUY") == 146
    assert {"đ", "Đ", "ẵ", "Ự"} <= set(marked)


@given(sign_text)
def test_decomposed_and_capital_text_has_one_canonical_form(text):
    assert canonical(unicodedata.normalize("NFD", text.upper())) == canonical(text)
    assert canonical(canonical(text)) == canonical(text)


@given(sign_text)
def test_stripping_marks_keeps_every_letter(text):
    assert strip_marks(text).isascii()
    assert len(strip_marks(text)) == len(text)


@given(sign_text.map(normalise))
def test_word_spans_cover_all_but_spaces(text):
    assert "".join(text[a:b] for a, b in word_spans(text)) == text.replace(" ", "")
    assert len(word_spans(text)) == len(words(text))


@pytest.mark.parametrize(("late", "early"), [("hoà", "hòa"), ("thuỷ", "thủy"), ("khoẻ", "khỏe")])
def test_both_tone_placements_are_one_word(late, early):
    assert canonical(early) == late
    assert tone_placements(late) == (late, early)


@pytest.mark.parametrize("word", ["quý", "hoàng", "giá", "của"])
def test_other_tones_stay_put(word):
    assert canonical(word) == word
    assert tone_placements(word) == (word,)


def test_eth_reads_as_d_with_stroke():
    assert normalise("\u00d0C:\u200b  1") == "ĐC: 1"
