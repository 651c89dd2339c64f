"""Settles the marks that the recogniser doubts. It never changes a letter."""

import math
import re

from signqa.language.syllables import BREAK, SyllableModel
from signqa.reading.alphabet import INDEX
from signqa.reading.ctc import Decoded
from signqa.text import canonical, strip_marks, tone_placements

_WEIGHT = 1.25  # of the recogniser, against the syllable model
# A spelling that the recogniser finds this much less likely than its own is out of the question.
_MAX_LOSS = 7.0
# A web address, a word, or something else. Single spaces only join words.
_PART = re.compile(
    r"\S*(?:@|www|://|\.(?:com|vn|net|org|edu|gov)\b)\S*|([^\W\d_]+)|\S", re.IGNORECASE
)


def settle_marks(read: Decoded, model: SyllableModel) -> str:
    """The likeliest marks for the line. One printed without marks stays so."""
    if read.text.isascii():
        return read.text
    parts = list(_PART.finditer(read.text))
    forms = [_forms(read, *p.span(), model) if p[1] else {BREAK: (0.0, p[0])} for p in parts]
    chosen = model.likeliest({w: _WEIGHT * seen for w, (seen, _) in own.items()} for own in forms)
    written = (own[word][1] for own, word in zip(forms, chosen, strict=True))
    return _PART.sub(lambda _: next(written), read.text)


def _forms(
    read: Decoded, start: int, end: int, model: SyllableModel
) -> dict[str, tuple[float, str]]:
    """Each possible word, with the recogniser's score for it and its likeliest written form."""
    own = read.text[start:end]

    def seen(form: str) -> tuple[float, str]:
        chances = (read.probabilities[i, INDEX[c]] for i, c in enumerate(form, start))
        return sum(math.log(chance + 1e-30) for chance in chances), form

    found = {canonical(own): seen(own)}
    least = seen(own)[0] - _MAX_LOSS
    for word in model.spellings(strip_marks(own).lower()):
        forms = [f for w in tone_placements(word) for f in (w, w.title(), w.upper())]
        if (best := max(map(seen, forms)))[0] > least:
            found[word] = best
    return found
