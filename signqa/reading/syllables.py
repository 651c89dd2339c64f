"""A model of Vietnamese syllable pairs that settles doubtful marks. It never changes a letter."""

import math
import re
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from signqa.reading.alphabet import INDEX
from signqa.reading.ctc import Decoded
from signqa.text import canonical, strip_marks, tone_placements

SYLLABLES = "syllables.json"
_WEIGHT = 0.8  # of this model, against the recogniser
_UNKNOWN = 2e-7
_SMOOTHING = 2.0
# A spelling that the recogniser finds this much less likely than its own is out of the question.
_MAX_LOSS = 7.0
_LETTERS = re.compile(r"[^\W\d_]+")
_ADDRESS = re.compile(r"\S*(?:@|www|://|\.(?:com|vn|net|org|edu|gov)\b)\S*", re.IGNORECASE)


class SyllableCounts(BaseModel):
    """Each canonical syllable's share of all text, and how often others follow it."""

    shares: dict[str, float]
    followers: dict[str, dict[str, int]]


class SyllableModel:
    def __init__(self, counts: SyllableCounts) -> None:
        self._counts = counts
        self._spellings = defaultdict(list)
        for syllable in counts.shares:
            self._spellings[strip_marks(syllable)].append(syllable)

    @classmethod
    def load(cls, path: Path) -> "SyllableModel":
        return cls(SyllableCounts.model_validate_json(path.read_bytes()))

    def respell(self, read: Decoded) -> str:
        """The likeliest marks for the line. One printed without marks stays so."""
        if read.text.isascii():
            return read.text
        # For each last word: the best score, and the text up to that word's end.
        paths, end = {"": (0.0, "")}, 0
        fixed = [range(*match.span()) for match in _ADDRESS.finditer(read.text)]
        for match in _LETTERS.finditer(read.text):
            if any(match.start() in span for span in fixed):
                continue
            between, end = read.text[end : match.start()], match.end()
            paths = {
                word: max(
                    (
                        score + seen + self._score(last if between == " " else "", word),
                        text + between + written,
                    )
                    for last, (score, text) in paths.items()
                )
                for word, (seen, written) in self._candidates(read, *match.span()).items()
            }
        return max(paths.values())[1] + read.text[end:]

    def _candidates(self, read: Decoded, start: int, end: int) -> dict[str, tuple[float, str]]:
        """Each possible word, with the recogniser's score for it and its likeliest written form."""
        own = read.text[start:end]

        def seen(form: str) -> tuple[float, str]:
            chances = (read.probabilities[i, INDEX[c]] for i, c in enumerate(form, start))
            return sum(math.log(chance + 1e-30) for chance in chances), form

        found = {canonical(own): seen(own)}
        least = seen(own)[0] - _MAX_LOSS
        for word in self._spellings.get(strip_marks(own).lower(), ()):
            forms = [f for w in tone_placements(word) for f in (w, w.title(), w.upper())]
            if (best := max(map(seen, forms)))[0] > least:
                found[word] = best
        return found

    def _score(self, last: str, word: str) -> float:
        """Witten-Bell smoothing: the more words follow `last`, the likelier is one more."""
        chance = self._counts.shares.get(word, _UNKNOWN)
        if followers := self._counts.followers.get(last):
            unseen = _SMOOTHING * len(followers)
            chance = (followers.get(word, 0) + unseen * chance) / (sum(followers.values()) + unseen)
        return _WEIGHT * math.log(chance)
