"""Reads what a model wrote. Of several tags the last counts, as earlier ones may be quotations."""

import re
from dataclasses import dataclass

from signqa.text import normalise

_MAX_ANSWER = 500  # characters
_MAX_NAMES, _MAX_NAME = 8, 60
_OUTCOME = re.compile(r"\[(answer failed|(?:reattempted |numeric )?answer)\]", re.IGNORECASE)
_NUMERIC = re.compile(r"\[(?:non-zero )?numeric answer\]", re.IGNORECASE)
_HINT = re.compile(r"\[(?:non-)?zero numeric answer\]", re.IGNORECASE)
_APOLOGY = re.compile(r"\b(sorry|xin lỗi|rất tiếc|tôi không thể|I can(?:not|['’]t))\b", re.I)
_SECTION = re.compile(r"\[(objects|text)\]", re.IGNORECASE)
_SEPARATOR = re.compile(r"\s\.(?:\s|$)|\n")
_VERDICT = re.compile(r"\[(in)?correct\]", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Attempt:
    """Without an answer, it is `declared` a failure, or else was a refusal or empty."""

    text: str
    answer: str | None
    declared: bool = False
    counting: bool = False


@dataclass(frozen=True, slots=True)
class Sought:
    objects: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()


def without_thinking(text: str) -> str:
    """Some chat templates open the tag themselves, and a reply that is cut may not close it."""
    return text.rpartition("</think>")[2].partition("<think>")[0]


def whole_lines(cut: str) -> str:
    """Half a phone number is a wrong one, and lines without a tag are only a preamble."""
    kept = cut.rpartition("\n")[0]
    return kept if any(tag.search(kept) for tag in (_OUTCOME, _SECTION, _VERDICT)) else ""


def read_attempt(text: str) -> Attempt:
    counting = bool(_NUMERIC.search(text))
    *before, rest = _OUTCOME.split(_HINT.sub("", text))
    if before and before[-1].lower() == "answer failed":
        return Attempt(text, None, True, counting)
    # A sign may say sorry too, so only an untagged apology is a refusal.
    if not before and _APOLOGY.search(normalise(rest)):
        return Attempt(text, None)
    answer = next(filter(None, map(_unwrapped, rest.splitlines())), "") if before else rest
    answer = _unwrapped(answer)
    return Attempt(text, answer if 0 < len(answer) <= _MAX_ANSWER else None, False, counting)


def read_sought(text: str) -> Sought:
    """A list with no tags names objects."""
    untagged, *parts = _SECTION.split(text)
    sections = dict(zip(map(str.lower, parts[::2]), parts[1::2], strict=True))
    sections = sections or {"objects": untagged}
    return Sought(_names(sections.get("objects", "").lower()), _names(sections.get("text", "")))


def read_verdict(text: str) -> bool | None:
    verdicts = _VERDICT.findall(text)
    return not verdicts[-1] if verdicts else None


def _names(text: str) -> tuple[str, ...]:
    names = (_unwrapped(name).strip(". ")[:_MAX_NAME] for name in _SEPARATOR.split(text))
    return tuple(dict.fromkeys(filter(None, names)))[:_MAX_NAMES]


def _unwrapped(text: str) -> str:
    """Without the bold type, quotes and colon that models put around an answer."""
    text = normalise(text).replace("**", "").lstrip(": ").rstrip()
    return quoted[1].strip() if (quoted := re.fullmatch('["“`]([^"“”`]*)["”`]\\.?', text)) else text
