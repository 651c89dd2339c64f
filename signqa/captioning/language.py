"""PhonoSTFG's linguistic inputs: each word's PhoBERT state, and its sounds."""

from collections.abc import Callable, Sequence

import numpy as np

from signqa.backends.graph import Array
from signqa.language.phobert import PieceTokenizer
from signqa.language.phonology import parse
from signqa.text import canonical, strip_marks

Phrases = tuple[tuple[str, ...], ...]
SOUNDS = 9


def phrases_of(texts: Sequence[str], boxes: Array) -> Phrases:
    """Words go together while each lies to the right of the last, on its line."""
    phrases: list[list[str]] = []
    left = top = bottom = np.inf
    for text, box in zip(texts, boxes.tolist(), strict=True):
        if not (box[0] > left and top <= (box[1] + box[3]) / 2 <= bottom):
            phrases.append([])
        phrases[-1].append(text)
        left, top, _, bottom = box
    return tuple(map(tuple, phrases))


def word_states(
    tokenizer: PieceTokenizer, encoder: Callable[[Array], Array], phrases: Phrases
) -> Array:
    """The mean state of each word's pieces. `encoder` takes a row of ids, and gives states."""
    ids, places = tokenizer.align(phrases)
    states = encoder(np.array(ids, np.int64))
    means = np.zeros((len(places), states.shape[1]), np.float16)
    for mean, own in zip(means, places, strict=True):
        mean[:] = states[own.start : own.stop].mean(0) if own else 0
    return means


def sound_codes(texts: Sequence[str]) -> Array:
    """Numbers that are equal where two words share a trait, and 0 where a word lacks it."""
    numbers: dict[str | None, int] = {None: 0}
    codes = [[numbers.setdefault(x, len(numbers)) for x in _traits(text)] for text in texts]
    return np.array(codes, np.int64).reshape(-1, SOUNDS)


def _traits(text: str) -> list[str | None]:
    """The bare letters, the five parts, the rime, all but the tone, and being a syllable."""
    word = canonical(text)
    if parts := parse(word):
        return [strip_marks(word), *parts, parts.rime, parts.onset + parts.rime, ""]
    return [strip_marks(word), *[None] * (SOUNDS - 1)]
