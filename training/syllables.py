"""Counts syllables and their pairs: on signs for the reader, and in questions for the answerer."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

import wordfreq

from signqa.language.syllables import BREAK, SyllableCounts
from signqa.reading.alphabet import INDEX
from signqa.text import canonical, words
from training.signs.generate import generate

_SCENES = 6000
_OWN_SHARE = 0.5  # against general word frequencies, which supply what the texts lack


def count_on_signs(texts: Iterable[str], rng: random.Random) -> SyllableCounts:
    lines = set(map(canonical, texts))
    for _ in range(_SCENES):
        reading, questions = generate(rng)
        lines |= {canonical(line.text) for line in reading.lines}
        lines |= {canonical(question.text) for question in questions}
    # Templates repeat, so a pair counts once for each word that it is seen after.
    triples = {
        (before, first, second)
        for line in lines
        for phrase in map(words, re.findall(r"[^\W\d_]+(?: [^\W\d_]+)*", line))
        for before, (first, second) in zip([BREAK, *phrase], pairwise(phrase), strict=False)
    }
    return _count(triple[1:] for triple in triples)


def count_in_questions(texts: Iterable[str], rng: random.Random) -> SyllableCounts:
    generated = (question.text for _ in range(_SCENES // 2) for question in generate(rng)[1])
    return _count(
        pair
        for text in {*texts, *generated}
        for pair in pairwise([BREAK, *(w if w.isalpha() else BREAK for w in words(text)), BREAK])
    )


def _count(pairs: Iterable[tuple[str, str]]) -> SyllableCounts:
    counts = Counter(sorted(pairs))
    shares: defaultdict[str, float] = defaultdict(float)
    total = 2 * counts.total()
    for pair, count in counts.items():
        for word in pair:
            shares[word] += _OWN_SHARE * count / total
    for word, frequency in wordfreq.get_frequency_dict("vi").items():
        shares[canonical(word)] += (1 - _OWN_SHARE) * frequency
    usable = {
        word: float(f"{share:.2g}")
        for word, share in sorted(shares.items())
        if (word.isalpha() or word == BREAK) and len(word) <= 7 and set(word) <= INDEX.keys()
    }
    followers: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (first, second), count in counts.items():
        if first in usable and second in usable:
            followers[first][second] = count
    return SyllableCounts(shares=usable, followers=followers)
