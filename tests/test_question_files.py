import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signqa.errors import BadQuestionFile, SignqaError
from signqa.tables.photo_folder import PhotoFolder
from signqa.tables.question_files import read_questions

EXPECTED = [("a.jpg", "Quán tên gì?"), ("b.jpg", "Mở cửa, đóng cửa lúc nào?")]
FORMS = {
    "plain.csv": 'image,question\na.jpg,Quán tên gì?\nb.jpg,"Mở cửa, đóng cửa lúc nào?"',
    "excel.CSV": "\ufeffsep=;\r\nImage;Question;\r\na.jpg;Quán tên gì?;\r\n;;\r\n"
    "b.jpg;Mở cửa, đóng cửa lúc nào?;\r\n",
    "titled.csv": 'Câu hỏi "tháng 5\n\nid, question , image\n1, Quán tên gì?, a.jpg\n\n'
    '2, "Mở cửa, đóng cửa lúc nào?", b.jpg\n',
    "unnamed.csv": "Img ID;Question;\n;;total\na.jpg;Quán tên gì?;0\n"
    "b.jpg;Mở cửa, đóng cửa lúc nào?;1\n",
    "joined.tsv": "image\tquestion\na.jpg\tQuán tên gì?\n"
    "image\tquestion\nb.jpg\tMở cửa, đóng cửa lúc nào?\n",
    "rows.jsonl": '\ufeff{"image": "a.jpg", "question": "Quán tên gì?", "id": 1}\r\n\r\n'
    '{"image": "b.jpg", "question": "Mở cửa, đóng cửa lúc nào?"}',
    "grouped.jsonl": '{"image": "a.jpg", "qa": [{"question": "Quán tên gì?", "answers": []}]}\n'
    '{"image": "c.jpg", "qa": []}\n'
    '{"image": "b.jpg", "qa": [{"question": "Mở cửa, đóng cửa lúc nào?"}]}\n',
    "list.json": json.dumps([{"image": a, "question": b} for a, b in EXPECTED], indent=2),
    "vitextvqa.json": json.dumps(
        {
            "images": [{"id": 7, "filename": "b.jpg"}, {"id": 0, "filename": "a.jpg"}],
            "annotations": [
                {"id": 1, "image_id": 0, "question": EXPECTED[0][1], "answers": ["phở"]},
                {"id": 2, "image_id": 7, "question": EXPECTED[1][1], "answer": "7 giờ"},
            ],
        },
        indent=2,
    ),
    "openvivqa.json": json.dumps(
        {
            "images": {"7": "b.jpg", "0": "a.jpg"},
            "annotations": {
                "940": {"image_id": 0, "question": EXPECTED[0][1], "answer": "phở"},
                "12": {"image_id": 7, "question": EXPECTED[1][1], "answer": "7 giờ"},
            },
        }
    ),
    "vivqa.csv": ",question,answer,img_id,type\n0,Quán tên gì?,phở,a.jpg,2\n"
    '1,"Mở cửa, đóng cửa lúc nào?",7 giờ,b.jpg,1\n',
}
ROW = '{"image": "a.jpg", "question": "gì?"}\n'

cells = st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1).map(
    lambda text: f"<{text}>"
)
tables = st.lists(st.tuples(cells, cells), min_size=1, max_size=5)


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")

    def parse(name, text, encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return [(row.image, row.question) for row in read_questions(folder / name)]

    return parse


@pytest.mark.parametrize("name", FORMS)
def test_the_ways_people_save_questions(parse, name):
    assert parse(name, FORMS[name]) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.jsonl", "\n", "holds no questions"),
        ("q.jsonl", ROW + '{"image": "a.jpg", "que', "line 2 is not JSON"),
        ("q.jsonl", ROW + '\n{"image": "a.jpg"}', 'line 3: .* "question"'),
        ("q.jsonl", '{"image": 7, "question": "gì?"}', 'line 1: .* "image"'),
        ("q.jsonl", "[1]", "item 1 .* expected an object"),
        ("q.json", '{"annotations": []}', '"images" must be a list'),
        (
            "q.json",
            '{"images": {}, "annotations": {"9": {"image_id": 4, "question": "gì?"}}}',
            "annotation 9: .* 4",
        ),
        ("q.jsonl", '{"image": "a.jpg", "qa": "gì?"}', '"qa" must be a list'),
        ("q.csv", "image,question\na.jpg,gì?\n,sao?", "line 3 names no image"),
        ("q.csv", "photo,question\na.jpg,gì?", 'columns "image" and "question"'),
        ("q.csv", "image,question,Question\na.jpg,gì?,sao?", 'more than one "question"'),
        ("q.csv", "Title\nimage,question\na.jpg,mở cửa, đóng cửa?", "line 3 has more cells"),
        ("q.csv", 'image,question\na.jpg,"gì?\nb.jpg,sao?\n', "line 2 is not valid CSV"),
    ],
)
def test_errors_name_the_file_and_the_cause(parse, name, text, message):
    with pytest.raises(BadQuestionFile, match=f"{name}.*{message}"):
        parse(name, text)


def test_another_encoding_is_refused(parse):
    with pytest.raises(BadQuestionFile, match="save it as UTF-8"):
        parse("q.csv", FORMS["plain.csv"], "utf-16")


@given(tables, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_any_table_comes_back(parse, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("image", "question"), *rows])
    assert parse("q.csv", text.getvalue()) == rows


@given(tables, st.booleans())
def test_any_json_lines_come_back(parse, rows, escaped):
    lines = (json.dumps({"image": a, "question": b}, ensure_ascii=escaped) for a, b in rows)
    assert parse("q.jsonl", "\n".join(lines)) == rows


@given(
    st.sampled_from(["q.csv", "q.jsonl"]),
    st.lists(st.sampled_from(["image", "question", "image,question\n", ROW, *'",;\n\0 {}[]:1'])),
)
def test_noise_parses_or_is_refused(parse, name, pieces):
    try:
        assert parse(name, "".join(pieces))
    except BadQuestionFile as error:
        assert "\n" not in str(error)


def test_an_image_is_an_id_or_a_file_in_either_unicode_form(tmp_path):
    (tmp_path / unicodedata.normalize("NFD", "phở.jpg")).touch()
    folder = PhotoFolder(tmp_path)
    assert folder.locate("phở.jpg").exists()
    assert folder.locate(".\\phở.jpg").exists()
    assert folder.locate("ab" * 32) == "ab" * 32
    assert folder.locate("x" * 300) == tmp_path / ("x" * 300)


def test_a_number_finds_its_photo_unless_two_have_it(tmp_path):
    (tmp_path / "val2014").mkdir()
    coco = "val2014/COCO_val2014_000000000042.jpg"
    for name in (coco, "142.jpg", "100.jpg", "000.jpg", "7.jpg", "007.png"):
        (tmp_path / name).touch()
    folder = PhotoFolder(tmp_path)
    for number, name in {
        "42": coco,
        "42.0": coco,
        "100": "100.jpg",
        "0": "000.jpg",
        "2": "2",
    }.items():
        assert folder.locate(number) == tmp_path / name
    with pytest.raises(SignqaError, match=r"007\.png or .*7\.jpg"):
        folder.locate("7")
