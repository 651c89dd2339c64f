"""The vocabulary, and which outputs are right at each place of a caption."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from signqa.backends.graph import Array
from signqa.captioning.wording import END, RESERVED, UNKNOWN, split
from signqa.text import canonical, strip_marks

_CHOICES = 4
_LEAST_USES = 2


class Token(NamedTuple):
    """`sources` are the photo's words that it may be copied from. A `quoted` one must be."""

    text: str
    sources: list[int]
    quoted: bool


def align(caption: str, words: Sequence[str]) -> list[Token]:
    """A token comes from where most of the tokens around it match too, marks aside."""
    texts = split(caption)
    own, others = ([canonical(text) for text in row] for row in (texts, words))
    places = defaultdict(list)
    for index, word in enumerate(others):
        places[strip_marks(word)].append(index)
    matches = [places.get(strip_marks(word), []) for word in own]

    def reach(place: int, index: int, step: int) -> int:
        count = 0
        while 0 <= place < len(own) and index in matches[place]:
            place, index, count = place + step, index + step, count + 1
        return count

    tokens = []
    for place, text in enumerate(texts):
        runs = {i: reach(place, i, 1) + reach(place, i, -1) - 1 for i in matches[place]}
        longest = max(runs.values(), default=0)
        best = [index for index, run in runs.items() if run == longest]
        exact = [index for index in best if others[index] == own[place]]
        # Alone, `cô` is no misreading of `có`.
        tokens.append(Token(text, exact or best * (longest > 1), bool(exact) and longest > 1))
    return tokens


def vocabulary_of(captions: Iterable[Sequence[Token]]) -> list[str]:
    """The words that cannot always be copied, each in its commonest written form."""
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tokens in captions:
        for place, token in enumerate(tokens):
            if not token.sources:
                forms[canonical(token.text)][token.text if place else token.text.lower()] += 1
    kept = [own for _, own in sorted(forms.items()) if own.total() >= _LEAST_USES]
    return [*RESERVED, *(own.most_common(1)[0][0] for own in kept)]


def targets(tokens: Sequence[Token], ids: Mapping[str, int], longest: int) -> dict[str, Array]:
    """`ids` has the vocabulary's canonical words. A word that cannot be written has no loss."""
    rows = []
    for text, sources, quoted in tokens:
        own = [] if quoted or canonical(text) not in ids else [ids[canonical(text)]]
        rows.append([*own, *(len(RESERVED) + len(ids) + index for index in sources)][:_CHOICES])
    rows = [*rows, [END]][:longest]
    choices = np.array([row + [UNKNOWN] * (_CHOICES - len(row)) for row in rows], np.int64)
    return {"choices": choices, "right": choices != UNKNOWN}
