"""Readings for questions that come without a photo, made up from their answers."""

import random
import re
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from featurestore.records import Line, Reading
from signqa.text import normalise
from training.labelled import load_rows

_QUESTION_WORD = re.compile(
    r"\b(?:là|gì|nào|đâu|bao|mấy|ai|sao|này|đây|có|tên|của|ở|trong|trên|được|ảnh|hình|bức|nhiêu)\b"
    r"|[?,]"
)


class TextQuestion(BaseModel):
    image: str
    question: str
    answer: str


def load_text_questions(path: Path) -> list[list[TextQuestion]]:
    """The questions about each photo."""
    photos = defaultdict(list)
    for _, row in load_rows(path, TextQuestion):
        # Published sets put spaces around all punctuation, which signs do not.
        answer = re.sub(r" ?([./@]) ?| (?=[,:%)!])|(?<=\() ", r"\1", normalise(row.answer))
        if answer:
            photos[row.image].append(row.model_copy(update={"answer": answer}))
    return list(photos.values())


def unplaced(texts: list[str]) -> Reading:
    """Lines with no boxes or colours."""
    box, black = ((0, 0),) * 4, (0, 0, 0)
    lines = (Line(text, box, 1.0, black, black) for text in map(normalise, texts) if text)
    return Reading(0, 0, tuple(lines))


def imagine_reading(own: list[TextQuestion], others: list[str], rng: random.Random) -> Reading:
    """A sign that holds every answer about one photo, among some `others`."""
    blocks: list[str] = []
    for row in sorted(own, key=lambda row: -len(row.answer)):
        if not any(row.answer in block for block in blocks):
            # Questions often quote the words beside the answer; without them every answer
            # would be a whole line.
            quotes = [part.split() for part in _QUESTION_WORD.split(row.question) if part.strip()]
            quote = rng.choice(quotes)[-rng.randint(2, 4) :] if quotes else []
            label = " ".join(quote) + rng.choice((" ", " ", ": ", "\n", "\n"))
            blocks.append(label + row.answer if quote and rng.random() < 0.5 else row.answer)
    blocks += others
    rng.shuffle(blocks)
    text = ""
    for block in blocks:
        block = re.sub(" ", lambda _: "\n" if rng.random() < 0.07 else " ", block)
        text += rng.choice((str.upper, str.upper, str.upper, str.title, str.capitalize))(block)
        text += rng.choice(("\n",) * 8 + (" - ", " "))
    return unplaced(text.strip(" -").split("\n"))
