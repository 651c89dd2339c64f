"""What the synthetic lines say."""

import random
from functools import cache
from itertools import accumulate

import wordfreq

from signqa.reading.alphabet import ALPHABET, INDEX
from signqa.text import normalise, strip_marks
from training.signs.slots import Slots

_FACTS = [
    *("{phone}", "{phone}", "ĐT: {phone}", "DĐ: {phone}", "Tel: {phone}", "{phone} - {phone2}"),
    *("{address}", "{address}", "ĐC: {address}", "Đ/c: {house} {street}", "{house}", "{number}"),
    *("{name}", "{street}", "{city}", "{person}", "{brand}", "{web}", "{email}", "{price}"),
    *("{hours}", "{date}", "{percent}", "{year}"),
]
_MAX_LENGTH = 30


@cache
def _vocabulary(language: str) -> tuple[list[str], list[float]]:
    """Words and cumulative weights, flattened so that rare syllables turn up."""
    frequent = list(wordfreq.get_frequency_dict(language).items())[:12000]
    usable = {
        word: frequency**0.5 * (1 if word.isascii() else 2)
        for word, frequency in frequent
        if word.isalpha() and set(word) <= INDEX.keys()
    }
    return list(usable), list(accumulate(usable.values()))


@cache
def _syllables_by_letter() -> list[list[str]]:
    syllables, _ = _vocabulary("vi")
    marked = [letter for letter in ALPHABET if letter.islower() and not letter.isascii()]
    return [[word for word in syllables if letter in word] or [letter] for letter in marked]


def random_text(rng: random.Random) -> str:
    kind, count = rng.random(), rng.choice((1, 1, 2, 2, 3, 3, 4, 5))
    if kind < 0.24:
        text = _shorten(Slots(rng).fill(rng.choice(_FACTS)), rng)
        text = text.upper() if rng.random() < 0.35 else text
    else:
        vocabulary, weights = _vocabulary("en" if kind < 0.32 else "vi")
        words = rng.choices(vocabulary, cum_weights=weights, k=count)
        if kind > 0.8:  # every marked letter gets its share
            words[rng.randrange(count)] = rng.choice(rng.choice(_syllables_by_letter()))
        text = _shorten(_punctuate(words, rng), rng)
        text = rng.choice((*[str.upper] * 6, str.title, str.title, str.capitalize, str.lower))(text)
    if rng.random() < 0.05:
        text = strip_marks(text)
    return normalise("".join(character for character in text if character in INDEX))


def _punctuate(words: list[str], rng: random.Random) -> str:
    joints = [" "] * 40 + [" - "] * 4 + [", "] * 3 + [" & ", ": ", ". ", ".", "-", "/", ",", "'"]
    joints += [f" {rng.randint(0, 99)} ", f" {rng.choice('*+|#=_$')} "]
    text = words[0] + "".join(rng.choice(joints) + word for word in words[1:])
    frames = ["{}"] * 70 + ["({})", '"{}"', "{}!", "{}?", "{}:", "{},", "{}.", "- {}", "* {}"]
    return rng.choice(frames).format(text)


def _shorten(text: str, rng: random.Random) -> str:
    """Drops words from either end: short lines teach as much and cost less."""
    words = text.split()
    while len(words) > 1 and len(" ".join(words)) > _MAX_LENGTH:
        words.pop(rng.choice((0, -1)))
    return " ".join(words)
