"""The synthetic sign generator."""

import random
import re
from collections import Counter

import pytest

from signqa.language.colours import PALETTE, colour_key
from training.signs.generate import compose_scene, generate
from training.signs.generic import generic_question
from training.signs.layout import lay_out
from training.signs.parse import SceneError, parse
from training.signs.question import Question
from training.signs.scene import PLACES, Printed, Scene, Sign, fill_scene, plain
from training.signs.shop_questions import shop_question
from training.signs.shopfront import compose_shop, trades
from training.signs.slots import Slots, draw

HEAD = "# comment\n@ mid red\n2 white BÚN BÒ\n"


def test_a_slot_keeps_its_value_and_a_digit_changes_it() -> None:
    for seed in range(200):
        fill = Slots(random.Random(seed)).fill
        assert fill("{NAME}") == fill("{name}").upper()
        assert fill("{number}") != fill("{number2}")
        assert fill("{house2}") in fill("{address2}") and fill("{street2}") in fill("{address2}")
        assert re.fullmatch(r"[a-z0-9.-]+@[a-z0-9.-]+", fill("{email}"))


def test_random_scenes_survive_writing_and_parsing() -> None:
    rng, colours = random.Random(0), list(PALETTE)
    marks = {"span": "", "yes": "=có ", "no": "=không ", "4": "=4 ", "text_colour": "=fg "}
    rows, scenes = [], []
    for _ in range(100):
        signs, questions = [], [Question("ai?", "null", ()), Question("phở?", "no", ())]
        for _ in range(rng.randint(1, 3)):
            texts = [draw(rng, "street") for _ in range(rng.randint(1, 4))]
            lines = tuple(Printed(rng.randint(1, 3), rng.choice(colours), text) for text in texts)
            signs.append(Sign(rng.choice(PLACES), rng.choice(colours), lines))
            rows += [f"@ {signs[-1].place} {signs[-1].background}", "# comment"]
            rows += [f"{line.size} {line.colour} {line.text}" for line in lines]
        rows += ["? ai? > -", "? phở? > =không"]
        for kind, mark in marks.items():
            spans = (" ".join(texts).lower(), rng.choice(texts))
            questions.append(Question("gì?", kind, spans))
            rows.append(f"? gì? > {mark}{' | '.join(spans)}")
        rows.append("")
        scenes.append(Scene(tuple(signs), tuple(questions)))
    assert list(parse("\n".join(rows), "random.txt")) == scenes


@pytest.mark.parametrize(
    "row",
    [
        "4 white PHỞ",
        "1 teal PHỞ",
        "1 white {nickel}",
        "1 white {name",
        "@ left blue",
        "? gì?",
        "? gì? > phở",
        "? gì? > bún | bú",
        "? gì? > bò ... bún",
        "? gì? > =có",
        "? gì? > =10 bún",
    ],
)
def test_a_fault_names_its_file_and_line(row: str) -> None:
    with pytest.raises(SceneError, match=r"^bad\.txt:4: "):
        list(parse(HEAD + row, "bad.txt"))


def test_an_ellipsis_becomes_the_shortest_stretch() -> None:
    (scene,) = parse(HEAD + "1 white Bò tái - {name} - Chả\n? gì? > bò ... chả", "good.txt")
    slots = Slots(random.Random(0))
    (span,) = fill_scene(scene, slots).questions[0].spans
    assert span == slots.fill("Bò tái - {name} - Chả")


def test_layout_keeps_places_sizes_and_colours() -> None:
    for seed, colour in enumerate(list(PALETTE) * 5):
        signs = [Sign(at, colour, (Printed(3, "red", at), Printed(1, "red", "x"))) for at in PLACES]
        lines = lay_out(random.Random(seed), signs).lines
        corner = {line.text: line.box[0] for line in lines}
        assert corner["left"][0] < corner["mid"][0] < corner["right"][0]
        assert corner["top"][1] < corner["mid"][1] < corner["bottom"][1]
        for large, small in zip(lines[::2], lines[1::2], strict=True):
            assert large.box[3][1] - large.box[0][1] > small.box[3][1] - small.box[0][1]
            assert colour_key(large.background_colour) == colour


def test_generic_questions_point_at_the_right_line() -> None:
    lines = (Printed(1, "red", "một"), Printed(3, "blue", "ba"), Printed(1, "red", "năm"))
    rng, signs = random.Random(0), [Sign("mid", "white", lines)]
    questions = list(filter(None, (generic_question(rng, signs) for _ in range(1000))))
    cues = {"trên cùng": "một", "dưới cùng": "năm", "to nhất": "ba", "dưới chữ ba": "năm"}
    for cue, answer in cues.items():
        assert {question.spans for question in questions if cue in question.text} == {(answer,)}


def test_a_shop_answers_only_with_what_its_sign_shows() -> None:
    rng, kinds = random.Random(0), set()
    for trade in trades() * 4:
        shop = compose_shop(rng, trade, "mid")
        fax = re.search(r"(?i)fax:? (.+)", "\n".join(line.text for line in shop.sign.lines))
        for question in filter(None, (shop_question(rng, [shop]) for _ in range(20))):
            if "fax" in question.text:
                kinds.add(question.kind)
                assert fax[1].startswith(question.spans[0]) if fax else question.kind == "null"
    assert kinds == {"span", "null"}


def test_about_a_tenth_of_composed_questions_have_no_answer() -> None:
    rng = random.Random(0)
    kinds = Counter(question.kind for _ in range(300) for question in compose_scene(rng).questions)
    assert 0.07 < kinds["null"] / kinds.total() < 0.16


def test_draws_are_repeatable_and_their_labels_are_in_the_photo() -> None:
    for seed in range(400):
        reading, questions = generate(random.Random(seed))
        assert (reading, questions) == generate(random.Random(seed))
        text = plain(" ".join(line.text for line in reading.lines))
        for x, y in (point for line in reading.lines for point in line.box):
            assert 0 <= x <= reading.width and 0 <= y <= reading.height
        for question in questions:
            assert not re.search(r"[{}<>~]", question.text)
            assert all(plain(span) in text for span in question.spans)
            assert question.spans or question.kind in ("null", "no", *"123456789")
