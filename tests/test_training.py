"""The trainers, for a few steps."""

import json
import random
import sys

import numpy as np
import onnx
import pytest
import torch

from export import bundles
from export.quantise import dequantised, quantised
from export.recogniser import Recogniser
from signqa import Pipeline
from signqa.answering.calibration import CALIBRATION, Calibration
from signqa.answering.context import context_of
from signqa.bundle import GRAPH, Bundle
from signqa.errors import SignqaError
from signqa.language.syllables import SyllableCounts
from tests.t5.toy_corpus import train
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
    with pytest.raises(SignqaError, match="examples a round differed"):
        fit_line(Run(tmp_path / "a", 1, 3, 2))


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
def test_training_pauses_resumes_and_leaves_a_working_bundle(sign, tmp_path, role):
    out, gold = tmp_path / "out", sign.with_name("gold.jsonl")
    command = [role, "-o", out, "--start", "built-in", "--rounds", 2, "--examples", 8]
    if role == "answerer":
        command += ["--tuning", gold, "--images", sign.parent, "--store", tmp_path / "store"]
    assert "Paused" in train(*command, "--labels", gold, "--minutes", 0)
    with pytest.raises(SignqaError, match="labels differed"):
        train(*command)
    assert "round 1/2" not in train(*command, "--labels", gold)
    assert Bundle(role, out).fingerprint({}) != Bundle(role).fingerprint({})
    if role == "answerer":
        assert "span" in json.loads((out / CALIBRATION).read_text())
    with Pipeline(tmp_path / "store", **{role: out}) as pipeline:
        assert "456" in pipeline.ask(sign, "Số điện thoại là gì?").answer


def test_fine_tuning_computes_with_the_weights_that_the_bundle_will_have(monkeypatch, tmp_path):
    saved = []
    monkeypatch.setattr("training.answerer.train.save_answerer", lambda x, *_: saved.append(x))
    train("answerer", "--start", "built-in", "--rounds", 1, "--examples", 4, "-o", tmp_path / "out")
    layer = saved[0].layers[0].expand
    served = dequantised(quantised(torch.nn.Sequential(layer)).state_dict())["0.weight"]
    assert (layer.weight - served).abs().max() > 2e-5  # the step was taken, and is kept
    with torch.no_grad():
        torch.testing.assert_close(layer(torch.eye(384)), served.T + layer.bias, atol=1e-6, rtol=0)


def test_the_reader_trains_from_published_weights(cli, tmp_path):
    result = cli("train", "reader", "-o", "out", "--examples", 4, "--minutes", 0)
    assert "round 1/" in result.stderr
    assert (tmp_path / "out" / "checkpoint.pt").exists()


@pytest.mark.parametrize("kind", ["answerer", "prestu --split-ocr", "small-t5"])
def test_a_base_install_is_told_of_the_extra_that_suffices(kind, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(SignqaError, match=r"onnxscript.*\[train\]"):
        train(*kind.split(), "-o", tmp_path)


def test_a_bundle_that_fails_its_check_is_not_left(monkeypatch, tmp_path):
    monkeypatch.setattr(bundles, "to_onnx", lambda *_: onnx.load(Bundle("reader").file(GRAPH)))
    counts, crop = SyllableCounts(shares={}, followers={}), np.zeros((48, 64, 3), np.uint8)
    with pytest.raises(SignqaError, match="differs"):
        bundles.save_reader(Recogniser(), counts, tmp_path, {}, [crop])
    assert not any(tmp_path.iterdir())
