"""The words that the search index holds, and the queries that find them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from signqa.errors import BadQuestion
from signqa.questions import check_question
from signqa.text import strip_marks, words

# Raise this with any change to `columns` or the index's tables, so that indexes are rebuilt.
REVISION = 2

_SPACED_NUMBER = re.compile(r"\d+(?:[ .,()-]{1,2}\d+)+")
_MAX_GROUPS = 6


def terms(text: str) -> list[str]:
    """Canonical words and numbers, without punctuation."""
    return [word for word in words(text) if word.isalnum()]


def columns(lines: Iterable[str]) -> tuple[str, str]:
    """A photo's words without diacritics, and those that have any as they are written."""
    written, joined = [], []
    for line in lines:
        written += terms(line)
        joined += _joined_numbers(line)
    bare = list(map(strip_marks, written))
    marked = [word for word, plain in zip(written, bare, strict=True) if word != plain]
    return " ".join([*bare, *dict.fromkeys(joined)]), " ".join(marked)


def _joined_numbers(line: str) -> list[str]:
    """`0903 456 789` is also `0903456789`. Any run of groups may be a number of its own."""
    found: list[str] = []
    for match in _SPACED_NUMBER.findall(line):
        groups = re.findall(r"\d+", match)
        for start in range(len(groups)):
            ends = range(start + 2, min(start + _MAX_GROUPS, len(groups)) + 1)
            found += ("".join(groups[start:end]) for end in ends)
    return found


class Syntax(NamedTuple):
    """An index's query language. `every` matches all of some phrases, in a column."""

    every: Callable[[str, Iterable[str]], str]
    both: str
    either: str


def _every(column: str, phrases: Iterable[str]) -> str:
    quoted = (f'"{phrase}"' for phrase in dict.fromkeys(phrases))
    return f"{column}: ({' AND '.join(quoted)})"


FTS5 = Syntax(_every, both="AND", either="OR")


@dataclass(frozen=True)
class Query:
    """`tiers` are expressions, strictest first, with the score that a match earns at least."""

    words: frozenset[str]
    tiers: list[tuple[int, str]]

    def touches(self, line: str) -> bool:
        return not self.words.isdisjoint(columns([line])[0].split())


def parse_query(text: str, syntax: Syntax = FTS5) -> Query:
    """Only letters and digits reach an index, and in quotes, so no text is taken for its syntax."""
    every, both, either = syntax
    try:
        text = check_question(text)
    except BadQuestion as error:
        raise BadQuestion(str(error).replace("question", "search text")) from error
    if not (written := terms(text)):
        raise BadQuestion("the search text has no letters or digits")
    bare = list(map(strip_marks, written))
    # A number may be grouped otherwise on the sign.
    regrouped = _SPACED_NUMBER.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    other = list(map(strip_marks, terms(regrouped)))
    phrase, anywhere = every("bare", [" ".join(bare)]), every("bare", bare)
    if other != bare:
        anywhere = f"({anywhere} {either} {every('bare', other)})"
    tiers = [(1, phrase)] if phrase == anywhere else [(1, phrase), (0, anywhere)]
    if marked := [word for word in written if word not in bare]:
        exact = every("marked", marked)
        tiers = [*((score + 2, f"{match} {both} {exact}") for score, match in tiers), *tiers]
    return Query(frozenset([*bare, *other]), tiers)
