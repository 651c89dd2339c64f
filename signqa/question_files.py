"""Files of questions: JSON, JSON Lines, a table with a header, or a published layout."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from signqa.errors import BadQuestionFile

_TABLE_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_IMAGE_COLUMNS = ("image", "img_id")  # the second is ViVQA's
_VISIBLE = re.compile(r"\S")


@dataclass(frozen=True, slots=True)
class Question:
    """`place` finds it in its file, as in `line 3`. `id` is a published layout's annotation id."""

    image: str
    question: str
    place: str
    id: object = None


def read_questions(path: Path) -> list[Question]:
    """Every question, in order. The whole file is checked before any work is spent on it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadQuestionFile(f"{path} is not UTF-8 text: save it as UTF-8") from error
    parse = _parse_table if path.suffix.lower() in _TABLE_SUFFIXES else _parse_json
    try:
        questions = list(parse(text))
    except BadQuestionFile as error:
        raise BadQuestionFile(f"{path}: {error}") from error
    if not questions:
        raise BadQuestionFile(f"{path} holds no questions")
    for question in questions:
        if not question.image:
            raise BadQuestionFile(f"{path}: {question.place} names no image")
    return questions


def _parse_json(text: str) -> Iterator[Question]:
    for line, value in _json_values(text):
        if isinstance(value, list):
            for number, row in enumerate(value, 1):
                yield from _parse_row(row, f"item {number} of the list at line {line}")
        elif isinstance(value, dict) and "annotations" in value and "question" not in value:
            yield from _parse_annotations(value)
        else:
            yield from _parse_row(value, f"line {line}")


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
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


def _parse_row(row: Any, place: str) -> Iterator[Question]:
    image = _text_field(row, "image", place).strip()
    items = row.get("qa", [row])
    if not isinstance(items, list):
        raise BadQuestionFile(f'{place}: "qa" must be a list')
    return (Question(image, _text_field(item, "question", place), place) for item in items)


def _parse_annotations(document: dict[str, Any]) -> Iterator[Question]:
    """The layouts of ViTextVQA, EVJVQA and OpenViVQA."""
    files = {
        str(key): image
        if isinstance(image, str)
        else _text_field(image, "filename", f"image {key}")
        for key, image in _by_id(document, "images")
    }
    for key, annotation in _by_id(document, "annotations"):
        place = f"annotation {key}"
        question = _text_field(annotation, "question", place)
        if (image_id := str(annotation.get("image_id"))) not in files:
            raise BadQuestionFile(f'{place}: "images" lacks its "image_id", {image_id}')
        yield Question(files[image_id], question, place, key)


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


def _parse_table(text: str) -> Iterator[Question]:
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
        row = dict(zip(header, cells, strict=False))
        asked = row.get(image, ""), row.get("question", "")
        # Joined files repeat their header.
        if any(asked) and _column_names(asked) != [image, "question"]:
            yield Question(*asked, f"line {line}")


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
    return ["_".join(cell.lower().split()) for cell in cells]
