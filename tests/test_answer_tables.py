"""The tables that `signqa answer` writes."""

import unicodedata

import openpyxl
import pytest
from typer.testing import CliRunner

from signqa.cli.main import app
from signqa.tables.answer_tables import csv_cell, write_answers
from tests.precompute.helpers import write

PHONE, NAME = "Số điện thoại là gì?", "Quán tên gì?"
RISKY = ["=1+1", "+84 903", "-5", "@x", " =1", "0903456", "1/2", "25.000đ", "1e5", "May 10", "'a"]


def test_a_csv_guards_only_what_a_spreadsheet_would_change():
    assert [csv_cell(text) for text in RISKY] == [f"'{text}" for text in RISKY]
    assert csv_cell("a;=1;b") == "a;'=1;b"
    plain = ["25 Nguyễn Huệ", "PHỞ - CƠM", "001.jpg", "", 0.5, None]
    assert [csv_cell(cell) for cell in plain] == plain


def test_a_sheet_holds_text_as_text(tmp_path):
    texts = [*RISKY, "{=1}", "https://example.com", "<r>&</r>"]
    write_answers(({"answer": text, "confidence": 0.5} for text in texts), tmp_path / "out.xlsx")
    _, *table = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    assert [(row[2].value, row[2].data_type, row[3].value) for row in table] == [
        (text, "s", 0.5) for text in texts
    ]


def test_an_interrupted_table_leaves_the_old_one(tmp_path):
    (old := tmp_path / "out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_answers(({"answer": 1 / number} for number in (1, 0)), old)
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")


def test_a_folder_gives_a_row_for_each_photo_that_is_there_now(sign, tmp_path):
    data, decomposed = sign.read_bytes(), unicodedata.normalize("NFD", "Huế/biển.JPG")
    files = {"a.jpg": data, "cut.jpg": data[:999], decomposed: data, "._a.jpg": b"", "a.mp4": b""}
    folder, sheet = write(tmp_path / "photos", files), tmp_path / "shops.xlsx"
    args = ["-q", NAME, "-q", PHONE, "--images", folder, "--wide", "-o", sheet, "--store", tmp_path]

    def table():
        result = CliRunner().invoke(app, ["answer", *map(str, args)])
        return result, *openpyxl.load_workbook(sheet).active.values

    result, header, first, broken, last = table()
    assert header[:4] == ("image", NAME, PHONE, "error")
    assert first[:4] == ("a.jpg", "HOÀNG GIA", "0903 456 789", None)
    assert "0903 456 789" in first[header.index(f"evidence: {PHONE}")]
    assert last == ("Huế/biển.JPG", *first[1:])
    assert broken[:3] == ("cut.jpg", None, None) and "truncated" in broken[3]
    assert (result.exit_code, result.stderr) == (1, f"signqa: cut.jpg: {broken[3]}\n")

    (folder / "a.jpg").rename(folder / "b.jpg")
    (folder / "cut.jpg").unlink()
    result, _, *rows = table()
    assert (result.exit_code, rows) == (0, [("b.jpg", *first[1:]), last])
