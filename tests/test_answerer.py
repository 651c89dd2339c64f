"""The bundled answerer, on readings made by hand."""

import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.records import Line, Reading
from signqa.answerers import predict
from signqa.answering.answerer import Answerer
from signqa.answering.calibration import CALIBRATION
from signqa.answering.context import context_of
from signqa.answering.inputs import TOKENIZER, InputBuilder
from signqa.answering.spelling import spell_out
from signqa.bundle import GRAPH, Bundle, write_bundle
from signqa.errors import BadBundle
from signqa.language.colours import PALETTE
from signqa.language.syllables import SYLLABLES
from signqa.reading.alphabet import ALPHABET
from signqa.text import normalise


def board(*rows):
    """Yellow on blue; a row is (height, text)."""
    lines, y = [], 100
    for height, text in rows:
        half = height * len(text) // 4
        box = (800 - half, y), (800 + half, y), (800 + half, y + height), (800 - half, y + height)
        lines.append(Line(text, box, 1.0, PALETTE["yellow"][1], PALETTE["blue"][1]))
        y += height + 10
    return Reading(1600, y + 300, tuple(lines))


SHOP = board(
    (70, "NHÀ THUỐC"),
    (140, "MINH HÒA"),
    (40, "ĐC: 48 Lê Lợi, Quận 5"),
    (40, "ĐT: 0912 345 678"),
)
CASES = {
    "Nhà thuốc tên gì?": "MINH HÒA",
    "Số điện thoại của nhà thuốc là gì?": "0912 345 678",
    "Địa chỉ của nhà thuốc Minh Hòa ở đâu?": "48 Lê Lợi, Quận 5",
    "Nền biển hiệu màu gì?": "màu xanh dương",
    "Chữ Minh Hòa màu gì?": "màu vàng",
    "Biển có ghi số điện thoại không?": "có",
    "Nhà thuốc mở cửa lúc mấy giờ?": None,
    "so dien thoai la gi": "0912 345 678",
    "sđt?": "0912 345 678",
    "What is the phone number?": "0912 345 678",
    "What is the address?": "48 Lê Lợi, Quận 5",
    "What colour is the sign?": "màu xanh dương",
    "Nhà thuốc có bán xe máy không?": "không",
}


@pytest.fixture(scope="module")
def answerer():
    return Answerer()


def ask(answerer, question, reading=SHOP):
    return answerer.answer([(reading, question)])[0]


@pytest.mark.parametrize(("question", "wanted"), CASES.items())
def test_answers(answerer, question, wanted):
    assert ask(answerer, question).answer == wanted


def test_evidence_is_the_line_with_the_answer(answerer):
    prediction = ask(answerer, "Số điện thoại là gì?")
    assert [(e.text, e.box) for e in prediction.evidence] == [
        ("ĐT: 0912 345 678", SHOP.lines[3].box)
    ]
    assert 0.5 < prediction.confidence <= 1


def test_batch_mates_change_nothing(answerer):
    batch = answerer.answer([(SHOP, question) for question in [*CASES] * 3])
    assert batch == [ask(answerer, question) for question in CASES] * 3


def test_case_composition_and_tone_placement_change_nothing(answerer):
    question = "Nhà thuốc Minh Hòa ở đâu?"
    forms = question.upper(), unicodedata.normalize("NFD", question), "nhà thuốc minh hoà ở đâu"
    assert {ask(answerer, form) for form in forms} == {ask(answerer, question)}


@pytest.mark.parametrize(
    ("typed", "full"),
    [
        ("dia chi cua nha thuoc minh hoa o dau", "Địa chỉ của nhà thuốc Minh Hòa ở đâu?"),
        ("nha thuoc o quan nao", "Nhà thuốc ở quận nào?"),
        ("quan ten gi", "Quán tên gì?"),
        ("SDT la j", "Số điện thoại là gì?"),
        ("biển có ghi đc ko", "Biển có ghi địa chỉ không?"),
        ("ở đây có đc đậu xe k?", "Ở đây có được đậu xe không?"),
    ],
)
def test_shorthand_and_missing_diacritics_change_nothing(answerer, typed, full):
    assert ask(answerer, typed) == ask(answerer, full)


@pytest.mark.parametrize(
    "question", ["what is the name on the sign", "quạn tên gi", "đt 743 ở đâu"]
)
def test_english_typed_marks_and_road_numbers_stay_as_typed(question):
    syllables = InputBuilder.load(Bundle("answerer")).syllables
    assert spell_out(question, context_of(SHOP), syllables) == question.split()


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("Số điện thoại thứ hai là gì?", "0938 111 222"),
        ("Số fax là gì?", "028 3822 5566"),
        ("Trang web là gì?", "www.anphat.vn"),
        ("Tiệm phở bên trái tên gì?", "THANH BÌNH"),
    ],
)
def test_one_of_several_numbers_or_signs(answerer, question, wanted):
    firm = board(
        (90, "CÔNG TY AN PHÁT"),
        (30, "ĐT: 0903 456 789 - 0938 111 222"),
        (30, "Fax: 028 3822 5566"),
        (30, "www.anphat.vn"),
    )
    stall = [
        replace(line, box=tuple((x - 640, y) for x, y in line.box), background_colour=(200, 30, 30))
        for line in board((40, "PHỞ BÒ"), (50, "THANH BÌNH")).lines
    ]
    street = replace(firm, lines=(*stall, *firm.lines))
    assert ask(answerer, question, street).answer == wanted


@pytest.mark.parametrize("place", [0, 50, 100])
def test_text_past_the_window_is_searched(answerer, place):
    rows = [(30, dish) for dish in ("Cơm gà xối mỡ", "Bún bò giò heo", "Mì xào hải sản", "Trà đá")]
    rows *= 25
    rows.insert(place, (30, "ĐT: 0912 345 678"))
    assert ask(answerer, "Số điện thoại là gì?", board(*rows)).answer == "0912 345 678"


def test_a_photo_without_text_says_nothing(answerer):
    assert ask(answerer, "Quán tên gì?", board()).answer is None


@pytest.mark.parametrize("question", ["?", "🙂 中文", "Где это?"])
def test_a_question_in_another_script_gets_no_answer(answerer, question):
    assert ask(answerer, question).answer is None


def test_a_question_longer_than_the_models_positions_gets_a_reply(answerer):
    assert 0 <= ask(answerer, "a." * 500).confidence <= 1


@given(st.lists(st.text(ALPHABET[1:]).map(normalise).filter(bool), min_size=1, max_size=4))
def test_quoting_every_word_gives_back_the_text(texts):
    context = context_of(board(*((30, text) for text in texts)))
    assert context.quote(0, len(context.words) - 1) == " ".join(texts)


def test_a_graph_that_cannot_load_is_the_bundles_fault(tmp_path):
    names = TOKENIZER, SYLLABLES, CALIBRATION
    files = {name: Bundle("answerer").file(name).read_bytes() for name in names}
    write_bundle(tmp_path, "answerer", files | {GRAPH: b"no graph"}, {})
    with pytest.raises(BadBundle, match="cannot load"):
        predict(Answerer(tmp_path), [(SHOP, "Quán tên gì?")])
