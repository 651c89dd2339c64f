"""Counts syllables and their pairs for the reader's syllable model."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

import wordfreq

from signqa.reading.alphabet import INDEX
from signqa.reading.syllables import SyllableCounts
from signqa.text import canonical, words
from training.signs.generate import generate

_SCENES = 6000
_SIGN_SHARE = 0.5


def count_syllables(texts: Iterable[str], rng: random.Random) -> SyllableCounts:
    """From `texts` and generated signs, with general word frequencies for what they lack."""
    lines = set(map(canonical, texts))
    for _ in range(_SCENES):
        reading, questions = generate(rng)
        lines |= {canonical(line.text) for line in reading.lines}
        lines |= {canonical(question.text) for question in questions}
    # Templates repeat, so a pair counts once for each word that it is seen after.
    triples = {
        (before, *pair)
        for line in lines
        for phrase in re.findall(r"[^\W\d_]+(?: [^\W\d_]+)*", line)
        for before, pair in zip(["", *words(phrase)], pairwise(words(phrase)), strict=False)
    }
    on_signs = Counter(word for _, *pair in sorted(triples) for word in pair)
    shares: defaultdict[str, float] = defaultdict(float)
    for word, count in on_signs.items():
        shares[word] += _SIGN_SHARE * count / (2 * len(triples))
    for word, frequency in wordfreq.get_frequency_dict("vi").items():
        shares[canonical(word)] += (1 - _SIGN_SHARE) * frequency
    usable = {
        word: float(f"{share:.2g}")
        for word, share in sorted(shares.items())
        if word.isalpha() and len(word) <= 7 and set(word) <= INDEX.keys()
    }
    followers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for _, first, second in sorted(triples):
        if first in usable and second in usable:
            followers[first][second] += 1
    return SyllableCounts(shares=usable, followers={w: dict(c) for w, c in followers.items()})
