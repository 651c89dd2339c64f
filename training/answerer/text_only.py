"""Readings for questions that come without a photo: from their OCR text, or from their answers."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, groupby
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from featurestore.records import Line, Reading
from signqa.batching import batches
from signqa.errors import SignqaError
from signqa.text import canonical, normalise
from signqa.validation import first_fault

_ASKING = re.compile(r"\b(?:gì|nào|đâu|bao nhiêu|bao lâu|mấy|ai|sao|như thế nào|thế nào)\b")
_FILLER = re.compile(r"\b(?:là|này|đây|có|tên|của|ở|trong|trên|được|ảnh|hình|bức)\b|[?,]")
_FRAME = {"là", "có", "ở", "tên", "ghi", "tại", ":", '"', "."}


class TextQuestion(BaseModel):
    """`image` only groups questions. `ocr` is the photo's text, without line breaks."""

    image: str | int = Field(validation_alias=AliasChoices("image", "image_id"))
    question: str
    answer: str
    ocr: str | None = None


TextOnly = Sequence[list[TextQuestion]]  # the questions about each photo


def load_text_questions(paths: Iterable[Path]) -> TextOnly:
    photos = defaultdict(list)
    for path in paths:
        for row in _rows(path):
            answer = normalise(row.answer) if row.ocr is None else _gist(row)
            # Published sets put spaces around all punctuation, which signs do not.
            if answer := re.sub(r" ?([./@]) ?| (?=[,:%)!])|(?<=\() ", r"\1", answer):
                photos[path, row.image].append(row.model_copy(update={"answer": answer}))
    return list(photos.values())


def _rows(path: Path) -> Iterator[TextQuestion]:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SignqaError(f"cannot read {path}: {error}") from error
    for number, row in enumerate(text.split("\n"), 1):
        try:
            if row.strip():
                yield TextQuestion.model_validate_json(row)
        except ValidationError as error:
            raise SignqaError(f"{path} line {number}: {first_fault(error)}") from error


def _gist(row: TextQuestion) -> str:
    """A sentence without the words at either end that only repeat the question."""
    repeated, kept = _FRAME | set(canonical(row.question).split()), canonical(row.answer).split()
    for _ in "start", "end":
        kept = list(dropwhile(repeated.__contains__, kept))[::-1]
    return " ".join(kept)


def unplaced(texts: Iterable[str]) -> Reading:
    """Lines with no boxes or colours."""
    box, black = ((0, 0),) * 4, (0, 0, 0)
    lines = (Line(text, box, 1.0, black, black) for text in map(normalise, texts) if text)
    return Reading(0, 0, tuple(lines))


def break_into_lines(ocr: str, rng: random.Random) -> Reading:
    """Guesses that a line ends where capitals start or stop."""
    runs = groupby(ocr.replace("\\/", "/").split(), lambda word: word.upper() == word)
    return unplaced(" ".join(part) for _, run in runs for part in batches(run, rng.randint(3, 12)))


def imagine_reading(own: list[TextQuestion], others: list[str], rng: random.Random) -> Reading:
    """A sign that holds every answer about one photo, among some `others`."""
    blocks: list[str] = []
    for row in sorted(own, key=lambda row: -len(row.answer)):
        if not any(row.answer in block for block in blocks):
            blocks.append(_in_place(row, rng) if rng.random() < 0.6 else row.answer)
    blocks += others
    rng.shuffle(blocks)
    text = ""
    for block in blocks:
        block = re.sub(" ", lambda _: "\n" if rng.random() < 0.1 else " ", block)
        text += rng.choice((str.upper, str.upper, str.upper, str.title, str.capitalize))(block)
        text += rng.choice(("\n",) * 8 + (" - ", " "))
    return unplaced(text.strip(" -").split("\n"))


def _in_place(row: TextQuestion, rng: random.Random) -> str:
    """The answer among words of its question, or every answer would be a whole line.

    Vietnamese leaves the question word where the answer goes, so a sign may well read like this.
    """
    before, *after = _ASKING.split(row.question, 1)
    phrases = [part.split() for part in _FILLER.split(before) if part.strip()] or [[]]
    label = (phrases[-1] if rng.random() < 0.7 else rng.choice(phrases))[-rng.randint(2, 5) :]
    tail = _FILLER.split("".join(after))[0] if rng.random() < 0.7 else ""
    joint = rng.choice((" ", " ", " ", ": ", "\n", "\n")) if label else ""
    return (" ".join(label) + joint + row.answer + tail).strip()
