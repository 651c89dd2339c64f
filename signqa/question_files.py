"""Files of questions: JSON Lines, or a table with a header."""

import csv
import io
import json
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from featurestore.codec import is_image_id
from signqa.errors import BadQuestionFile

_TABLE_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"


@dataclass(frozen=True, slots=True)
class Question:
    """`line` is where the row starts in its file, counted from 1."""

    image: str
    question: str
    line: int

    def photo(self, folder: Path) -> Path | str:
        """The stored id or the path that `image` names."""
        if is_image_id(self.image):
            return self.image
        # macOS and Linux keep the same Vietnamese name in different Unicode forms.
        forms = self.image, *(unicodedata.normalize(form, self.image) for form in ("NFC", "NFD"))
        paths = [folder / name for name in forms]
        return next(filter(os.path.exists, paths), paths[0])


def read_questions(path: Path) -> list[Question]:
    """Every question, in order. The whole file is checked before any work is spent on it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadQuestionFile(f"{path} is not UTF-8 text: save it as UTF-8") from error
    parse = _parse_table if path.suffix.lower() in _TABLE_SUFFIXES else _parse_json_lines
    try:
        questions = list(parse(text))
    except BadQuestionFile as error:
        raise BadQuestionFile(f"{path}: {error}") from error
    if not questions:
        raise BadQuestionFile(f"{path} holds no questions")
    return questions


def _parse_json_lines(text: str) -> Iterator[Question]:
    # Not `splitlines`, which also splits at separators that JSON strings may hold.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise BadQuestionFile(
                f"line {number} is not JSON: write one object per line, or name a table *.csv"
            ) from error
        image = _text_field(row, "image", number).strip()
        items = row.get("qa", [row])
        if not isinstance(items, list):
            raise BadQuestionFile(f'line {number}: "qa" must be a list')
        yield from (Question(image, _text_field(qa, "question", number), number) for qa in items)


def _text_field(row: object, name: str, line: int) -> str:
    value = row.get(name) if isinstance(row, dict) else None
    if not isinstance(value, str):
        raise BadQuestionFile(f'line {line}: expected an object with a string "{name}"')
    return value


def _parse_table(text: str) -> Iterator[Question]:
    header, rows = _find_header(text)
    for name in ("image", "question"):
        if header.count(name) > 1:
            raise BadQuestionFile(f'the header has more than one "{name}" column')
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise BadQuestionFile(
                f"line {line} has more cells than the header: quote text that holds the separator"
            )
        if any(cells) and _column_names(cells) != header:  # joined files repeat their header
            row = dict(zip(header, cells, strict=False))
            yield Question(row.get("image", ""), row.get("question", ""), line)


def _find_header(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The first row with both columns, and the rows below. It tells the separator too."""
    for number, line in enumerate(io.StringIO(text)):
        for delimiter in _DELIMITERS:
            names = _column_names([cell.strip().strip('"') for cell in line.split(delimiter)])
            if "image" in names and "question" in names:
                rows = _rows(text, delimiter, skip=number)
                return _column_names(next(rows)[1]), rows
    raise BadQuestionFile('no header row has the columns "image" and "question"')


def _rows(text: str, delimiter: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text), skip, None)
    # Without `strict`, an unclosed quote would swallow every row below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skip + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise BadQuestionFile(f"line {line} is not valid CSV, check its quotes: {error}") from error


def _column_names(cells: list[str]) -> list[str]:
    names = [cell.strip().lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names
