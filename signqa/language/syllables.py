"""A model of Vietnamese syllable pairs, which chooses among the spellings of a row of words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import Self

from pydantic import BaseModel

from signqa.text import strip_marks

SYLLABLES = "syllables.json"
BREAK = ""  # stands for either end of a text, a number or punctuation
_UNKNOWN = 2e-7
_SMOOTHING = 2.0
_HINTED = 0.05


class SyllableCounts(BaseModel):
    """Each canonical syllable's share of all text, and how often others follow it."""

    shares: dict[str, float]
    followers: dict[str, dict[str, int]]


class SyllableModel:
    def __init__(self, counts: SyllableCounts) -> None:
        self.counts = counts
        self._totals = {word: sum(own.values()) for word, own in counts.followers.items()}
        self._spellings = defaultdict(list)
        for syllable in sorted(counts.shares, key=lambda syllable: -counts.shares[syllable]):
            self._spellings[strip_marks(syllable)].append(syllable)

    @classmethod
    def parse(cls, data: bytes) -> Self:
        return cls(SyllableCounts.model_validate_json(data))

    def spellings(self, bare: str) -> list[str]:
        """The known syllables with these base letters, commonest first."""
        return self._spellings.get(bare, [])

    def likeliest(
        self, row: Iterable[Mapping[str, float]], hints: Set[tuple[str, str]] = frozenset()
    ) -> list[str]:
        """A word for each place, from its candidates and their own log-probabilities.

        `hints` are pairs known to be likely.
        """
        paths: dict[str, tuple[float, list[str]]] = {BREAK: (0.0, [])}
        for candidates in row:
            before, paths = paths, {}
            for word, own in candidates.items():
                score, chosen = max(
                    (score + math.log(self._chance(*pair) + _HINTED * (pair in hints)), chosen)
                    for last, (score, chosen) in before.items()
                    for pair in [(last, word)]
                )
                paths[word] = score + own, [*chosen, word]
        return max(paths.values())[1]

    def _chance(self, last: str, word: str) -> float:
        """Witten-Bell smoothing: the more words follow `last`, the likelier is one more."""
        chance = self.counts.shares.get(word, _UNKNOWN)
        if followers := self.counts.followers.get(last):
            unseen = _SMOOTHING * len(followers)
            chance = (followers.get(word, 0) + unseen * chance) / (self._totals[last] + unseen)
        return chance
