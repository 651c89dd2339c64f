"""The units that scores count. Case, punctuation and a tone's place do not matter; marks do."""

import re
import unicodedata

from signqa.text import TONES

_WORD = re.compile(r"[^\W_]+")
_NUMBER_OR_LETTERS = re.compile(r"\d+(?:[./]\d+)*|[^\W\d_]+")
# Before exactly three digits, a point or a comma groups thousands. Otherwise it is a decimal point.
_SEPARATOR = re.compile(r"(?<=\d)[.,](?=(\d+))")


def word_tokens(text: str) -> list[str]:
    """Runs of letters and digits."""
    return _split(text, _WORD)


def answer_tokens(text: str, kind: str = "") -> list[str]:
    """Numbers and runs of letters; for a phone number, its digits alone."""
    if kind == "phone" and (digits := list(filter(str.isdecimal, text))):
        return digits
    plain = _SEPARATOR.sub(lambda match: "" if len(match[1]) == 3 else ".", text)
    return _split(plain, _NUMBER_OR_LETTERS)


def _split(text: str, pattern: re.Pattern[str]) -> list[str]:
    return [
        _tone_last(word) for word in pattern.findall(unicodedata.normalize("NFC", text).lower())
    ]


def _tone_last(word: str) -> str:
    """Makes `hoà` and `hòa` one word. The sort is stable, so only tone marks move."""
    return "".join(sorted(unicodedata.normalize("NFD", word), key=TONES.__contains__))
