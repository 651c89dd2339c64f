"""SwinTextSpotter's Vietnamese: letters with their marks after them, and the tone at the end."""

import re
import unicodedata
from collections.abc import Iterable

from signqa.text import TONES, VOWEL_MARKS, canonical, normalise

END = 0  # also starts a word
_STROKE = "\u2011"
# By id. After ASCII: huyền, sắc, nặng, hỏi, ngã, then the marks of ă, â, ơ and đ.
SYMBOLS = (
    "",
    *map(chr, range(32, 127)),
    *"\u0300\u0301\u0323\u0309\u0303\u0306\u0302\u031b",
    _STROKE,
    "´",
    "",
)

_LETTERS = "ăâêôơưĂÂÊÔƠƯ"
_MERGED = {unicodedata.normalize("NFD", letter): letter for letter in _LETTERS}
_MERGED |= {"D-": "Đ", f"D{_STROKE}": "Đ", f"d{_STROKE}": "đ", _STROKE: "-"}
_MERGED |= dict.fromkeys(VOWEL_MARKS, "")  # on a letter that cannot take it
_MERGEABLE = re.compile("|".join(_MERGED))
_TONE = re.compile(f"[{TONES}]")
_VOWEL = f"[aeiouy{_LETTERS}]"
# A syllable's vowels, without those of the onsets qu and gi, and the letter that closes it.
_RHYME = re.compile(f"(?:qu|gi)?({_VOWEL}+)(?=([^\\W\\d_])?)", re.IGNORECASE)
_SYLLABLE = re.compile(r"[^\W\d_]+")


def decode(ids: Iterable[int]) -> str:
    """A tone goes to the last syllable before it."""
    text = ""
    for symbol in "".join(SYMBOLS[i] for i in ids):
        text = _with_tone(_merged(text), symbol) if symbol in TONES else text + symbol
    return normalise(_merged(text))


def repair_tones(text: str) -> str:
    """Moves the tones that the original decoder misplaces: `húê` becomes `huế`."""

    def repair(syllable: re.Match[str]) -> str:
        parts = unicodedata.normalize("NFD", syllable[0])
        tones, bare = set(_TONE.findall(parts)), normalise(_TONE.sub("", parts))
        if len(tones) != 1 or len(_RHYME.findall(bare)) != 1:
            return syllable[0]
        placed = normalise(_with_tone(bare, *tones))
        return syllable[0] if canonical(placed) == canonical(syllable[0]) else placed

    return _SYLLABLE.sub(repair, normalise(text))


def _merged(text: str) -> str:
    return _MERGEABLE.sub(lambda found: _MERGED[found[0]], text)


def _with_tone(text: str, tone: str) -> str:
    """The tone is left uncomposed. It is dropped if no syllable is free to take it."""
    rhyme = [None, *_RHYME.finditer(text)][-1]
    if rhyme is None or _TONE.search(text, max(rhyme.start() - 1, 0)):
        return text
    vowels, closed = rhyme.groups()
    marked = [index for index, vowel in enumerate(vowels) if vowel in _LETTERS]
    # huế and người; hoàn; hòa and ngoài.
    index = marked[-1] if marked else len(vowels) - 1 if closed else max(len(vowels) - 2, 0)
    after = rhyme.start(1) + index + 1
    return text[:after] + tone + text[after:]
