"""Questions with their right answers, from any layout that `question_files` reads."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from signqa.errors import BadQuestionFile, SignqaError
from signqa.tables.question_files import Entry, Question, column_name, read_entries
from signqa.text import normalise

_ANSWER_FIELDS = ("answers", "answer")
_SPACED_IN_NUMBER = re.compile(r"(?<=\d) ([.,/]) (?=\d)")


@dataclass(frozen=True, slots=True)
class GoldQuestion:
    """No answers means that the photo does not say. `columns` has the row's fields as text."""

    question: str
    answers: tuple[str, ...]
    place: str
    columns: Mapping[str, str]

    @property
    def type(self) -> str:
        return self.columns.get("type", "").lower()


@dataclass(frozen=True, slots=True)
class GoldPhoto:
    """`place` is its first mention in the file. `lines` is its transcript, if there is one."""

    image: str
    place: str
    lines: list[str] = field(default_factory=list)
    questions: list[GoldQuestion] = field(default_factory=list)


def read_gold(path: Path) -> list[GoldPhoto]:
    """Each photo once, in order of first mention. Raises `BadQuestionFile`."""
    photos: dict[str, GoldPhoto] = {}
    for entry in read_entries(path):
        photo = photos.setdefault(entry.image, GoldPhoto(entry.image, entry.place))
        try:
            # Rows about one photo may each repeat its transcript.
            photo.lines.extend([line for line in _lines(entry) if line not in photo.lines])
            photo.questions.extend(map(_gold_question, entry.questions))
        except BadQuestionFile as error:
            raise BadQuestionFile(f"{path}: {entry.place}: {error}") from error
    if not photos:
        raise BadQuestionFile(f"{path} holds no questions")
    return list(photos.values())


def choose_columns(asked: Sequence[str], questions: Sequence[GoldQuestion]) -> list[str]:
    """The columns to group by: those asked for, or else `type` if any row has one."""
    known = {name for question in questions for name in question.columns}
    for name in asked:
        if column_name(name) not in known:
            raise SignqaError(f"no row has the column {name!r}; try {', '.join(sorted(known))}")
    default = ["type"] if any(question.type for question in questions) else []
    return [column_name(name) for name in asked] or default


def _lines(entry: Entry) -> list[str]:
    if isinstance(entry.lines, list) and all(isinstance(line, str) for line in entry.lines):
        return entry.lines
    raise BadQuestionFile('"lines" must be a list of strings')


def _gold_question(row: Question) -> GoldQuestion:
    fields = {column_name(name): value for name, value in row.fields.items()}
    given = [_answers(name, fields[name]) for name in _ANSWER_FIELDS if name in fields]
    if not given:
        raise BadQuestionFile('expected "answers" or "answer", left empty if there is none')
    answers = [answer for own in given for answer in own if answer.strip()]
    if row.id is not None:
        # The published sets space their punctuation, which would make 1 . 5 equal 15 but not 1.5.
        closed = [_SPACED_IN_NUMBER.sub(r"\1", answer) for answer in answers]
        answers += [answer for answer in closed if answer not in answers]
    columns = {"image": row.image} | {
        name: normalise(str(value))
        for name, value in fields.items()
        if name and isinstance(value, str | int | float)
    }
    return GoldQuestion(row.question, tuple(answers), row.place, columns)


def _answers(name: str, value: object) -> list[str]:
    if name == "answers" and isinstance(value, str) and value.startswith("["):
        try:  # a list in a table's cell
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise BadQuestionFile('write a list of answers as JSON: ["a", "b"]') from error
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
    # A float would not keep its spelling: 25.000 is read as 25.0.
    if any(type(item) not in (str, int) for item in items):
        raise BadQuestionFile(f'"{name}" must be a string or a list of strings')
    return [str(item) for item in items]
