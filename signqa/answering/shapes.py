"""What a word looks like. Its pieces alone hardly tell a phone number from a price."""

import math
import re
from collections.abc import Iterator, Sequence

from signqa.text import word_spans

_PHONE = re.compile(r"(?<!\d)(?<!\d[.,])\d(?:[ .,()-]{0,2}\d){6,10}(?!\d)(?<![.,]\d00[.,]000)")
_MOBILE = re.compile(r"(?:0|84)(?:[35789]\d{8}|1\d{9})")
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:https?:|www)\S+|[\w./-]+\. ?(?:com|vn|net|org|edu|gov|info|me)\b[\w./-]*",
        r"[\w.-]+@[\w.-]+",
        r"\b\d+(?:[.,]\d+)* ?(?:k|đ|vn[đd]|ngàn|nghìn|triệu|tr|đồng)\b|\b\d+(?:[.,]\d+)*[.,]000",
        r"\b\d\d? ?(?:[hg:] ?\d\d|h|giờ|am|pm)\b",
    )
]
WORD_FEATURES = 15 + len(_PATTERNS)


def describe_words(texts: Sequence[str]) -> Iterator[list[float]]:
    """A row of features for each word of each line."""
    phones = [list(_PHONE.finditer(text)) for text in texts]
    in_order = [match for own in phones for match in own]
    for text, own in zip(texts, phones, strict=True):
        marked = [{i for m in p.finditer(text) for i in range(*m.span())} for p in _PATTERNS]
        for start, end in word_spans(text):
            word = text[start:end]
            phone = next((match for match in own if match.start() <= start < match.end()), None)
            yield [
                start == 0,
                end == len(text),
                text[start - 1 : start].strip() != "",
                text[end : end + 1].strip() != "",
                word.isupper(),
                word[0].isupper(),
                word.isdigit(),
                word.isdigit() * math.log(len(word)),
                *(start in places for places in marked),
                *(_describe_phone(phone, start, end, in_order) if phone else [0] * 7),
            ]


def _describe_phone(
    phone: re.Match[str], start: int, end: int, in_order: list[re.Match[str]]
) -> list[bool]:
    return [
        True,
        start == phone.start(),
        end == phone.end(),
        _MOBILE.fullmatch(re.sub(r"\D", "", phone[0])) is not None,
        phone is in_order[0],
        phone in in_order[1:2],
        phone is in_order[-1],
    ]
