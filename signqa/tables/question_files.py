"""Files of questions: JSON, JSON Lines, a table with a header, or a published layout."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from signqa.errors import BadQuestionFile
from signqa.text import canonical

_TABLE_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_IMAGE_COLUMNS = ("image", "img_id")  # the second is ViVQA's
_VISIBLE = re.compile(r"\S")


@dataclass(frozen=True, slots=True)
class Question:
    """`place` finds it in its file, as in `line 3`. `id` is a published layout's annotation id.

    `fields` has all that the file says of the question and its photo.
    """

    image: str
    question: str
    place: str
    fields: Mapping[str, object]
    id: object = None


@dataclass(frozen=True, slots=True)
class Entry:
    """One mention of a photo. A JSON row may hold any number of questions, and a transcript."""

    image: str
    place: str
    questions: list[Question]
    lines: object = field(default_factory=list)


def read_questions(path: Path) -> list[Question]:
    """Every question, in order."""
    questions = [question for entry in read_entries(path) for question in entry.questions]
    if not questions:
        raise BadQuestionFile(f"{path} holds no questions")
    return questions


def read_entries(path: Path) -> list[Entry]:
    """The whole file is checked before any work is spent on it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadQuestionFile(f"{path} is not UTF-8 text: save it as UTF-8") from error
    parse = _parse_table if path.suffix.lower() in _TABLE_SUFFIXES else _parse_json
    try:
        entries = list(parse(text))
    except BadQuestionFile as error:
        raise BadQuestionFile(f"{path}: {error}") from error
    for entry in entries:
        if not entry.image:
            raise BadQuestionFile(f"{path}: {entry.place} names no image")
    return entries


def column_name(name: str) -> str:
    """`Img ID` and `img_id` are one column."""
    return "_".join(canonical(name).split())


def _alone(question: Question) -> Entry:
    return Entry(question.image, question.place, [question])


def _parse_json(text: str) -> Iterator[Entry]:
    for line, value in json_values(text):
        if isinstance(value, list):
            for number, row in enumerate(value, 1):
                yield _parse_row(row, f"item {number} of the list at line {line}")
        elif isinstance(value, dict) and "annotations" in value and "question" not in value:
            yield from map(_alone, _parse_annotations(value))
        else:
            yield _parse_row(value, f"line {line}")


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value and its first line, whether it takes one line or many."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _VISIBLE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise BadQuestionFile(
                f"line {line} is not JSON ({error}); a table must be named *.csv"
            ) from error
        yield line, value


def _parse_row(row: Any, place: str) -> Entry:
    image = _text_field(row, "image", place).strip()
    items = row.get("qa", [] if "lines" in row and "question" not in row else [row])
    if not isinstance(items, list):
        raise BadQuestionFile(f'{place}: "qa" must be a list')
    shared = {name: value for name, value in row.items() if name not in ("qa", "lines")}
    questions = [
        Question(image, _text_field(item, "question", place), place, shared | item)
        for item in items
    ]
    return Entry(image, place, questions, row.get("lines") or [])


def _parse_annotations(document: dict[str, Any]) -> Iterator[Question]:
    """The layouts of ViTextVQA, EVJVQA and OpenViVQA."""
    images = {
        str(key): {"filename": image} if isinstance(image, str) else image
        for key, image in _by_id(document, "images")
    }
    for key, annotation in _by_id(document, "annotations"):
        place = f"annotation {key}"
        question = _text_field(annotation, "question", place)
        if (image_id := str(annotation.get("image_id"))) not in images:
            raise BadQuestionFile(f'{place}: "images" lacks its "image_id", {image_id}')
        name = _text_field(images[image_id], "filename", f"image {image_id}")
        yield Question(name, question, place, images[image_id] | annotation, key)


def _by_id(document: dict[str, Any], name: str) -> list[tuple[object, Any]]:
    entries = document.get(name)
    if isinstance(entries, dict):
        return list(entries.items())
    if isinstance(entries, list) and all(isinstance(e, dict) and "id" in e for e in entries):
        return [(entry["id"], entry) for entry in entries]
    raise BadQuestionFile(f'"{name}" must be a list of objects with "id", or an object keyed by id')


def _text_field(row: object, name: str, place: str) -> str:
    value = row.get(name) if isinstance(row, dict) else None
    if not isinstance(value, str):
        raise BadQuestionFile(f'{place}: expected an object with a string "{name}"')
    return value


def _parse_table(text: str) -> Iterator[Entry]:
    header, rows = _find_header(text)
    image = next(name for name in _IMAGE_COLUMNS if name in header)
    for name in (image, "question"):
        if header.count(name) > 1:
            raise BadQuestionFile(f'the header has more than one "{name}" column')
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise BadQuestionFile(
                f"line {line} has more cells than the header: quote text that holds the separator"
            )
        columns = defaultdict(list)
        for name, cell in zip_longest(header, cells, fillvalue=""):
            columns[name].append(cell)
        asked = columns[image][0], columns["question"][0]
        # Joined files repeat their header.
        if any(asked) and _column_names(asked) != [image, "question"]:
            # A repeated column is a list, as of accepted answers.
            fields = {name: own if len(own) > 1 else own[0] for name, own in columns.items()}
            yield _alone(Question(*asked, f"line {line}", fields))


def _find_header(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The first row with both columns, and the rows below. It tells the separator too."""
    for number, line in enumerate(io.StringIO(text)):
        for delimiter in _DELIMITERS:
            names = _column_names([cell.strip().strip('"') for cell in line.split(delimiter)])
            if "question" in names and any(name in names for name in _IMAGE_COLUMNS):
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


def _column_names(cells: Iterable[str]) -> list[str]:
    return [column_name(cell) for cell in cells]
