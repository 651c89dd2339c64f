"""Vietnamese text: the one normal form that readers, answerers and trainers share."""

import re
import unicodedata
from functools import lru_cache

from signqa.language import phonology

TONES = phonology.TONES
VOWEL_MARKS = "\u0302\u0306\u031b"  # â, ă, ơ

# Icelandic eth passes for Đ, and pasted text carries invisible characters.
_LOOKALIKES = str.maketrans("Ðð", "Đđ", "\u200b\u200c\u200d\u2060\ufeff\u00ad")
_MARKS = re.compile(f"[{TONES}{VOWEL_MARKS}]")
_EARLY_TONE = re.compile(
    rf"(o(?=.[ae])|(?<!q)u(?=.y))([{TONES}])([aey])(?![\w{TONES}{VOWEL_MARKS}])"
)
_WORD = re.compile(r"[^\W\d_]+|\d+|\S")
# About as many as Vietnamese has syllables. Larger caches only fill with one-off questions.
CACHED_WORDS = 8192


def normalise(text: str) -> str:
    """Composed characters and single spaces; case and spelling stay as written."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_LOOKALIKES)).split())


@lru_cache(maxsize=CACHED_WORDS)
def canonical(text: str) -> str:
    """The form that models see: normalised, lower case, and `hòa` spelled `hoà`."""
    decomposed = unicodedata.normalize("NFD", normalise(text).lower())
    return unicodedata.normalize("NFC", _EARLY_TONE.sub(r"\1\3\2", decomposed))


@lru_cache(maxsize=CACHED_WORDS)
def tone_placements(syllable: str) -> tuple[str, ...]:
    """A canonical syllable in each accepted spelling: `hoà` and `hòa`."""
    parts = phonology.parse(syllable)
    return parts.spellings if parts and parts.spellings[0] == syllable else (syllable,)


@lru_cache(maxsize=CACHED_WORDS)
def strip_marks(text: str) -> str:
    """The text as typed without diacritics: `Đường` becomes `Duong`."""
    bare = _MARKS.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare).replace("đ", "d").replace("Đ", "D")


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each run of letters, run of digits and punctuation mark lies in normalised text."""
    return [match.span() for match in _WORD.finditer(text)]


def words(text: str) -> list[str]:
    """The canonical form of each word that `word_spans` finds."""
    return _WORD.findall(canonical(text))
