"""Captions as tokens, and back."""

import re
from collections.abc import Iterable

from signqa.text import normalise

# The first two entries of a vocabulary. A caption also starts from END.
END, UNKNOWN = 0, 1
RESERVED = ["", ""]
_CORE = re.compile(r"\w(?:.*\w)?")
_OPENING, _CLOSING = "([“‘", ".,;:!?%)]”’…"


def core(word: str) -> str:
    """What is copied of a word on a sign: `Huệ` of `Huệ,`. Bare punctuation stays."""
    found = _CORE.search(word)
    return found[0] if found else word


def split(caption: str) -> list[str]:
    """Each word's core, and each mark around it."""
    tokens: list[str] = []
    for word in normalise(caption).split():
        before, middle, after = word.partition(core(word))
        tokens += [*before, middle, *after] if _CORE.search(word) else word
    return tokens


def join(tokens: Iterable[str]) -> str:
    text, attached, quoting = "", True, False
    for token in filter(None, tokens):
        closes = token in _CLOSING or (token == '"' and quoting)
        text += token if attached or closes else f" {token}"
        quoting ^= token == '"'
        attached = token in _OPENING or (token == '"' and quoting)
    return text
