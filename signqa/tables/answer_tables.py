"""Writes answers to a file. What a sign says stays text in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from signqa.batching import batches
from signqa.errors import SignqaError
from signqa.outputs import replacing

Row = Mapping[str, Any]
Cell = str | float | None

SHEET_SUFFIXES = (".xlsx", ".csv")
SUFFIXES = (*SHEET_SUFFIXES, ".jsonl")
COLUMNS = (
    *("image", "question", "answer", "confidence", "evidence"),
    *("image_id", "stale_model", "id", "error", "fallback"),
)
SHEET_ROWS = (1 << 20) - 1  # below the header

# Where the list separator is a semicolon, as in Vietnam, a cell may start in mid-text.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@'])""")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(
    rf"(?=.*\d)(?:[\d\s.,:/%$€₫đ()+e-]|[ap]m|{_MONTH})*+|\s*(?:true|false)\s*", re.IGNORECASE
)


def check_row_count(path: Path, count: int) -> None:
    if path.suffix.lower() == ".xlsx" and count > SHEET_ROWS:
        raise SignqaError(f"a sheet holds {SHEET_ROWS:,} rows: write .csv or .jsonl instead")


def write_answers(rows: Iterable[Row], path: Path, across: Sequence[str] = ()) -> None:
    """The suffix picks the format. A sheet puts each photo's rows for `across` side by side."""
    table = _wide_table(rows, across) if across else _long_table(rows)
    with replacing(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _write_sheet(table, draft)
        elif path.suffix.lower() == ".csv":
            # Excel takes a file without the byte-order mark for the system's code page.
            with draft.open("w", -1, "utf-8-sig", "backslashreplace", newline="") as file:
                csv.writer(file).writerows(map(csv_cell, cells) for cells in table)
        else:
            with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def csv_cell(cell: Cell) -> Cell:
    """CSV has no types, so an apostrophe guards what would become a formula, number or date."""
    if not isinstance(cell, str):
        return cell
    guarded = _FORMULA.sub(r"\1'", cell)
    return f"'{guarded}" if _CONVERTED.fullmatch(guarded) else guarded


def _long_table(rows: Iterable[Row]) -> Iterator[list[Cell]]:
    yield list(COLUMNS)
    yield from (list(_cells(row).values()) for row in rows)


def _wide_table(rows: Iterable[Row], questions: Sequence[str]) -> Iterator[list[Cell]]:
    """The answers come first, and what checks them after."""
    checks = [(n, name) for n in range(len(questions)) for name in ("confidence", "evidence")]
    of_photo = ("image_id", "stale_model", "fallback")
    titles = (f"{name}: {questions[n]}" for n, name in checks)
    yield ["image", *questions, "error", *titles, *of_photo]
    for own in batches(map(_cells, rows), len(questions)):
        yield [
            own[0]["image"],
            *(cells["answer"] for cells in own),
            _first(own, "error"),
            *(own[n][name] for n, name in checks),
            *(_first(own, name) for name in of_photo),
        ]


def _first(rows: Iterable[Mapping[str, Cell]], name: str) -> Cell:
    return next((cells[name] for cells in rows if cells[name]), None)


def _cells(row: Row) -> dict[str, Cell]:
    flat = {**row.get("details", {}), **row}
    cells = {name: None if flat.get(name) is None else str(flat[name]) for name in COLUMNS}
    evidence = " | ".join(item["text"] for item in row.get("evidence", ()))
    return {**cells, "confidence": row.get("confidence"), "evidence": evidence}


def _write_sheet(table: Iterable[list[Cell]], path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    book = Workbook(path, {"constant_memory": True, "use_zip64": True, "tmpdir": path.parent})
    sheet, as_text = book.add_worksheet("answers"), book.add_format({"num_format": "@"})
    sheet.freeze_panes(1, 0)
    for number, cells in enumerate(table):
        check_row_count(path, number)
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                text = cell.encode(errors="backslashreplace").decode()
                if text.startswith("<r>"):  # whole, XlsxWriter would take it for its own markup
                    sheet.write_rich_string(number, column, *text.partition("r"), as_text)
                else:
                    sheet.write_string(number, column, text, as_text)
            elif cell is not None:
                sheet.write_number(number, column, cell)
    sheet.set_column(0, len(cells) - 1, 32)
    sheet.autofilter(0, 0, number, len(cells) - 1)
    try:
        book.close()
    except FileCreateError as error:
        raise SignqaError(f"cannot write the sheet: {error}") from error
