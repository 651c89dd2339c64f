import unicodedata

import pytest
import wordfreq
from hypothesis import given
from hypothesis import strategies as st

from signqa.language.phonology import TONES, Syllable, parse
from signqa.text import canonical, tone_placements

SAC, HUYEN, HOI, NGA, NANG = TONES
FREQUENCIES = wordfreq.get_frequency_dict("vi")
syllables = st.sampled_from([word for word in FREQUENCIES if parse(word)])


@pytest.mark.parametrize(
    ("word", "parts"),
    [
        ("Nguyễn", ("ng", "u", "yê", "n", NGA)),
        ("HOÀNG", ("h", "o", "a", "ng", HUYEN)),
        ("nghiêng", ("ngh", "", "iê", "ng", "")),
        ("ở", ("", "", "ơ", "", HOI)),
        ("rượu", ("r", "", "ươ", "u", NANG)),
        ("của", ("c", "", "ua", "", HOI)),
        ("quả", ("q", "u", "a", "", HOI)),
        ("quốc", ("q", "u", "ô", "c", SAC)),
        ("cuốc", ("c", "", "uô", "c", SAC)),
        ("gì", ("gi", "", "i", "", HUYEN)),
        ("gia", ("gi", "", "a", "", "")),
        ("giết", ("gi", "", "iê", "t", SAC)),
        ("khuya", ("kh", "u", "ya", "", "")),
        ("thúy", ("th", "u", "y", "", SAC)),
        ("thúi", ("th", "", "u", "i", SAC)),
        ("thuở", ("th", "u", "ơ", "", HOI)),
        ("yêu", ("", "", "yê", "u", "")),
        ("xoong", ("x", "", "oo", "ng", "")),
    ],
)
def test_parts(word, parts):
    assert parse(word) == Syllable(*parts)


@pytest.mark.parametrize(
    "word",
    ["", "đt", "shop", "25", "hoc", "hòc", "ngi", "ka", "cê", "qa", "iên", "ă", "hóà", "a a"],
)
def test_what_is_no_syllable(word):
    assert parse(word) is None


def test_nearly_all_written_vietnamese_parses_and_is_spelled_back():
    marked = {word: share for word, share in FREQUENCIES.items() if not word.isascii()}
    same = [share for word, share in marked.items() if (s := parse(word)) and word in s.spellings]
    assert sum(same) / sum(marked.values()) > 0.999


@given(syllables)
def test_case_and_unicode_form_do_not_matter(word):
    assert parse(unicodedata.normalize("NFD", word.upper())) == parse(word)


@given(syllables, st.integers(1, 7))
def test_a_tone_on_any_letter_is_the_same_tone(word, place):
    parts = parse(word)
    level = parts._replace(tone="").spellings[0]
    assert parse(level[:place] + parts.tone + level[place:]) == parts


@given(syllables)
def test_spellings_agree_with_the_canonical_form(word):
    spellings = parse(word).spellings
    assert {canonical(form) for form in spellings} == {spellings[0]}
    assert tone_placements(spellings[0]) == spellings


@given(st.text("aăêiouưycghnqt" + TONES, max_size=6) | st.text(max_size=4))
def test_parsing_neither_adds_nor_drops_a_letter(text):
    if parts := parse(text):
        given, spelled = (unicodedata.normalize("NFD", x) for x in (text, parts.spellings[0]))
        assert sorted(spelled) == sorted(given.lower())
