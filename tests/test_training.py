"""The trainers, for a few steps."""

import json
import random

import pytest
import torch

from signqa.answering.calibration import CALIBRATION, Calibration
from signqa.answering.context import context_of
from signqa.bundle import BUILT_IN, Bundle
from signqa.errors import SignqaError
from training.answerer import calibrate
from training.answerer.targets import find_spans
from training.answerer.text_only import load_text_questions, unplaced
from training.loop import Run, fit
from training.reader.real import match_transcript


def fit_line(run):
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)

    def losses(_, rng):
        return ((model(torch.randn(4, 2)) - rng.random()).square().mean() for _ in range(3))

    return fit(model, [{"params": model.parameters(), "lr": 0.1}], losses, run), model.weight


def test_a_resumed_run_ends_with_the_same_weights(tmp_path):
    finished, straight = fit_line(Run(tmp_path / "a", 1, 3, 1))
    steps = [fit_line(Run(tmp_path / "b", 1, 3, 1, minutes=0)) for _ in range(3)]
    assert [finished, *(done for done, _ in steps)] == [True, False, False, True]
    assert torch.equal(steps[-1][1], straight)
    assert not torch.equal(fit_line(Run(tmp_path / "c", 2, 3, 1))[1], straight)
    with pytest.raises(SignqaError, match="seed 1"):
        fit_line(Run(tmp_path / "a", 2, 3, 1))


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [("Hoàng Gia", ["HOANG GlA"]), ("30%", ["30%"]), ("0903456789", ["0903.456 789"]), ("bún", [])],
)
def test_answers_are_found_in_misread_text(answer, wanted):
    context = context_of(unplaced(["PHỞ HOANG GlA", "Giảm 30% ĐT:0903.456 789"]))
    assert [context.quote(*span) for span in find_spans(context, [answer])] == wanted


def test_a_sentence_answer_is_cut_to_what_the_question_lacks(tmp_path):
    row = {"image_id": 1, "question": "quán này ở đâu ?", "answer": "quán này ở 12 / 3 lê lợi"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row | {"ocr": "12/3 LE LOI"}))
    [[loaded]] = load_text_questions([tmp_path / "rows.jsonl"])
    assert loaded.answer == "12/3 lê lợi"


def test_calibration_recovers_how_often_answers_are_right():
    rng = random.Random(0)
    truth = Calibration({"span": (0.5, -1)})
    confidences = [rng.betavariate(0.6, 0.4) for _ in range(4000)]
    trials = [(own, rng.random() < truth.apply("span", own)) for own in confidences]
    assert calibrate.fit_line(trials, (1, 0)) == pytest.approx((0.5, -1), abs=0.1)


def test_a_rough_reading_takes_its_label_from_the_transcript():
    transcript = ["CƠM TẤM SÀI GÒN", "Kính mời"]
    assert match_transcript("TAM SAl GON", transcript) == "TẤM SÀI GÒN"
    assert match_transcript("Honda", transcript) is None


@pytest.mark.parametrize("role", ["reader", "answerer"])
def test_training_pauses_resumes_and_leaves_a_working_bundle(cli, sign, tmp_path, role):
    command = ["train", role, "-o", "out", "--start", BUILT_IN / role, "--rounds", 2]
    command += ["--examples", 8, "--labels", sign.with_name("gold.jsonl")]
    if role == "answerer":
        command += ["--tuning", sign.with_name("gold.jsonl")]
    assert "Paused" in cli(*command, "--minutes", 0).stderr
    resumed = cli(*command)
    assert (resumed.returncode, "round 1/2" in resumed.stderr) == (0, False), resumed.stderr
    assert Bundle(role, tmp_path / "out").fingerprint({}) != Bundle(role).fingerprint({})
    if role == "answerer":
        assert "span" in json.loads((tmp_path / "out" / CALIBRATION).read_text())
    reply = cli("ask", sign, "Số điện thoại là gì?", f"--{role}", "out", "--json")
    assert "456" in json.loads(reply.stdout)["answer"]


def test_the_reader_trains_from_published_weights(cli, tmp_path):
    result = cli("train", "reader", "-o", "out", "--examples", 4, "--minutes", 0)
    assert "round 1/" in result.stderr
    assert (tmp_path / "out" / "checkpoint.pt").exists()
