"""The parts of a Vietnamese syllable, as it is spelled: onset, medial, nucleus, coda and tone."""

import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

TONES = "\u0301\u0300\u0309\u0303\u0323"  # sắc, huyền, hỏi, ngã, nặng
_WITHOUT_TONES = str.maketrans("", "", TONES)
_STOPS, _STOP_TONES = ("c", "ch", "p", "t"), ("\u0301", "\u0323")
_ONSETS = "- b c ch d đ g gh gi h k kh l m n ng ngh nh p ph q r s t th tr v x"
# Each medial and nucleus, with the codas that may follow. A hyphen stands for none.
_RIMES = {
    "": {
        "a": "- c ch i m n ng nh o p t u y",
        "ă": "c m n ng p t",
        "â": "c m n ng p t u y",
        "e": "- c m n ng o p t",
        "ê": "- ch m n nh p t u",
        "i": "- ch m n nh p t u",
        "y": "- nh",
        "o": "- c i m n ng p t",
        "oo": "c ng",
        "ô": "- c i m n ng p t",
        "ơ": "- i m n p t",
        "u": "- c i m n ng p t",
        "ư": "- c i m n ng t u",
        "ia": "-",
        "iê": "c m n ng p t u",
        "yê": "m n ng t u",
        "ua": "-",
        "uô": "c i m n ng t",
        "ưa": "-",
        "ươ": "c i m n ng p t u",
    },
    "o": {"a": "- c ch i m n ng nh o p t y", "ă": "c m n ng p t", "e": "- n o t"},
    "u": {
        "â": "n ng t y",
        "ê": "- ch n nh t u",
        "ơ": "-",
        "y": "- ch n nh p t u",
        "ya": "-",
        "yê": "n t",
    },
}
# After q the medial is always written u, and these follow it as well.
_AFTER_Q = {"a": "u", "i": "- t", "ô": "c", "ơ": "i n"}


class Syllable(NamedTuple):
    """A missing part is empty. The tone is its combining mark, and empty if level."""

    onset: str
    medial: str
    nucleus: str
    coda: str
    tone: str = ""

    @property
    def rime(self) -> str:
        return self.medial + self.nucleus + self.coda

    @property
    def spellings(self) -> tuple[str, ...]:
        """With the tone on the nucleus, as in `hoà`; then `hòa`, if that is in use too."""
        onset, medial, nucleus, coda, tone = self
        if onset == "gi" and nucleus[0] == "i":  # gì, giếng
            onset = "g"
        bearer = 1 if nucleus.endswith("a") else len(nucleus)  # mía and mùa, but miến and muốn
        forms = [onset + medial + nucleus[:bearer] + tone + nucleus[bearer:] + coda]
        if tone and onset != "q" and self.rime in ("oa", "oe", "uy"):
            forms.append(onset + medial + tone + nucleus)
        return tuple(unicodedata.normalize("NFC", form) for form in forms)


def parse(word: str) -> Syllable | None:
    """None unless the word is one well-formed syllable. Its tone may be on any letter."""
    letters = unicodedata.normalize("NFD", word.lower())
    tone = "".join(mark for mark in letters if mark in TONES)
    found = _toneless().get(unicodedata.normalize("NFC", letters.translate(_WITHOUT_TONES)))
    if found is None or len(tone) > 1 or (found.coda in _STOPS and tone not in _STOP_TONES):
        return None
    return found._replace(tone=tone)


@cache
def _toneless() -> dict[str, Syllable]:
    return {
        syllable.spellings[0]: syllable
        for onset in _choices(_ONSETS)
        for rime in _rimes_after(onset)
        if _is_spelled_so(syllable := Syllable(onset, *rime))
    }


def _rimes_after(onset: str) -> Iterator[tuple[str, str, str]]:
    tables = list(_RIMES.items())
    if onset == "q":
        tables = [("u", table) for table in (_RIMES["o"], _RIMES["u"], _AFTER_Q)]
    for medial, table in tables:
        for nucleus, codas in table.items():
            yield from ((medial, nucleus, coda) for coda in _choices(codas))


def _is_spelled_so(syllable: Syllable) -> bool:
    onset, rime = syllable.onset, syllable.rime
    if rime.startswith(("iê", "yê")) and bool(onset) != (rime[0] == "i"):  # tiên, but yên
        return False
    front = rime[0] in "eêiy"
    match onset:
        case "k" | "gh" | "ngh":
            return front
        case "c":
            return not front and not syllable.medial
        case "g" | "ng":
            return not front
        case "gi":  # gia is gi and a, while giết is gi and iêt
            return rime not in ("ia", "êm", "ên", "êp", "êt", "êu")
    return True


def _choices(listed: str) -> list[str]:
    return [choice.strip("-") for choice in listed.split()]
