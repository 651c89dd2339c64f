"""Scores one answer."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from signqa.scoring.tokens import answer_tokens

# These answers describe a sign rather than quote it.
UNWRITTEN_TYPES = frozenset({"colour", "yesno", "count"})
_NO_PARTIAL_CREDIT = UNWRITTEN_TYPES | {"phone"}


class Grade(NamedTuple):
    exact: bool
    f1: float


RIGHT, WRONG = Grade(True, 1.0), Grade(False, 0.0)


def grade(answer: str | None, accepted: Sequence[str], kind: str = "") -> Grade:
    """Against the closest accepted answer. With none accepted, only no answer is right."""
    if not accepted:
        return WRONG if answer else RIGHT
    if not (given := answer_tokens(answer or "", kind)):
        return WRONG
    return max(_compare(given, answer_tokens(text, kind), kind) for text in accepted)


def _compare(given: list[str], wanted: list[str], kind: str) -> Grade:
    if "".join(given) == "".join(wanted):
        return RIGHT
    if kind in _NO_PARTIAL_CREDIT:
        return WRONG
    return Grade(False, 2 * _in_common(given, wanted) / (len(given) + len(wanted)))


def share_found(accepted: Sequence[str], lines: Sequence[str]) -> float:
    """The largest share of an accepted answer's words that the lines hold."""
    read = [token for line in lines for token in answer_tokens(line)]
    shares = (
        1.0 if _spells(read, "".join(wanted)) else _in_common(read, wanted) / len(wanted)
        for wanted in map(answer_tokens, accepted)
        if wanted
    )
    return max(shares, default=0.0)


def _spells(tokens: list[str], text: str) -> bool:
    """Whether some consecutive tokens make `text`, as 0903 456 789 makes 0903456789."""
    joined, edges = "".join(tokens), set(accumulate(map(len, tokens), initial=0))
    return any(joined.startswith(text, edge) and edge + len(text) in edges for edge in edges)


def _in_common(first: list[str], second: list[str]) -> int:
    return (Counter(first) & Counter(second)).total()
