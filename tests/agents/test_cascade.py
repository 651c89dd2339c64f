"""The cascade and the graders, through the pipeline, the command and the server."""

import json
import os
from concurrent.futures import Future
from dataclasses import replace

import pytest

from signqa.agents.cascade import Cascade
from signqa.answerers import DeferredAnswerer, predict
from signqa.answering.prediction import Prediction
from signqa.pipeline import Pipeline
from signqa.results import Answer
from signqa.scoring.answers import WRONG
from signqa.scoring.report import make_report
from signqa.scoring.tables import format_report
from signqa.scoring.trials import Case, Trial
from signqa.tables.gold import GoldQuestion
from tests.agents.scripted import Raw, each
from tests.serving.harness import QUESTION, Server, assert_refused, in_base64
from tests.tiny_vision import tiny_regions

ALWAYS = ("retries = 0", "[cascade]", "threshold = 1")


def test_only_doubtful_questions_go_on(endpoint, pipeline, sign, tmp_path):
    endpoint.script = {"attempt": "[Answer] từ xa"}
    queries = [(sign, QUESTION), (sign, "Chủ quán thích món nào nhất?")]
    doubtful, sure = sorted(pipeline.ask_batch(queries), key=lambda answer: answer.confidence)
    config = endpoint.config(tmp_path / "a.toml", f"cascade.threshold = {sure.confidence}")
    kept, sent = sorted(
        pipeline.with_answerer(config).ask_batch(queries), key=lambda x: x.details["escalated"]
    )
    assert doubtful.confidence < sure.confidence and len(endpoint.calls) == 3
    assert kept == replace(sure, cached=True, details={"source": "local", "escalated": False})
    assert sent.answer == "từ xa"
    assert sent.details == {"source": "endpoint", "escalated": True, "calls": 3}


@pytest.mark.parametrize(
    ("reply", "changes", "cause"),
    [(Raw(500), {}, "500"), (Raw(0), {}, "cannot reach"), ("a", {"file": None}, "needs the photo")],
)
def test_the_local_answer_comes_back_marked(endpoint, ask, photo, caplog, reply, changes, cause):
    endpoint.script = {"attempt": reply}
    found = ask("trace = true", *ALWAYS, about=replace(photo, **changes), question=QUESTION)
    assert found.answer == "0903 456 789" and found.evidence
    assert (found.details["source"], found.details["escalated"]) == ("local", True)
    assert cause in found.details["fallback"] and cause in caplog.text
    assert [cause in step["error"] for step in found.details["trace"]] == [True] * len(
        endpoint.calls
    )


def test_the_local_answerer_may_be_a_deferred_one(endpoint, remote, photo):
    class Local(DeferredAnswerer):
        fingerprint, needs = "local", {"vit": "abc"}

        def encode(self, queries):
            return [float(question) for _, question in queries]

        def submit(self, encoded, on_text=None):
            (future := Future()).set_result(Prediction("gần", encoded, ()))
            return future

    endpoint.script = {"attempt": "xa"}
    cascade = Cascade(Local(), remote(), 0.5)
    assert [x.answer for x in predict(cascade, [(photo, "0.9"), (photo, "0.1")])] == ["gần", "xa"]
    assert cascade.needs["vit"] == "abc" and "file" in cascade.needs


def test_a_confident_answer_waits_for_no_regions_or_endpoint(endpoint, pipeline, sign, tmp_path):
    config = endpoint.config(tmp_path / "a.toml", "cascade.threshold = 0")
    regions = tiny_regions(tmp_path / "regions")
    with Pipeline(pipeline.settings.store, answerer=config, regions=regions) as own:
        cascade = own.answerer
        [read] = own.features_stream([sign], cascade.needs)
    assert "regions" not in read.arrays
    [kept] = cascade.encode([(read.features, QUESTION)])
    assert kept.answer == "0903 456 789" and cascade.submit(kept).result(0) == kept


def test_evaluate_reports_the_graders_majority_and_the_escalations(endpoint, cli, sign, tmp_path):
    yes, no = "[Correct]", "Not [Correct] but [Incorrect]"
    graded = {
        "a": (yes, no, yes),
        "b": (yes, no, no),
        "c": (Raw(400), yes, yes),
        "d": (yes, no, ""),
    }
    rows = [{"image": sign.name, "question": name, "answers": ["phở bò"]} for name in graded]
    rows.append({"image": sign.name, "question": "e", "answers": []})
    (tmp_path / "gold.jsonl").write_text("\n".join(map(json.dumps, rows)))
    endpoint.script = {
        "attempt": lambda call: "phở" if call.data["question"] in graded else Raw(500),
        "grade": lambda call: each(*graded[call.data["question"]])(call),
    }
    config = endpoint.config(tmp_path / "a.toml", *ALWAYS)
    options = "--images", sign.parent, "--answerer", config, "--judge", config
    done = cli("evaluate", "gold.jsonl", *options, "--json")
    report = json.loads(done.stdout)
    assert report["judged"] == {"accuracy": 40 + report["em"], "undecided": 1}
    assert report["cascade"] == {"escalated": 100, "fell_back": 1}
    assert done.returncode == 1 and "line 4: sign.jpg: not judged: a grader" in done.stderr
    grades = endpoint.made("grade")
    assert len(grades) == 12 and not any(call.file for call in grades)
    assert {"question": "a", "accepted": ["phở bò"], "answer": "phở"} in [x.data for x in grades]


def test_the_table_shows_both_figures():
    gold = GoldQuestion("gì?", ("phở bò",), "line 1", {})
    answer = Answer("phở", 0.5, (), "id", True, details={"escalated": True, "fallback": "500"})
    trial = Trial(Case("1.jpg", "id", gold), answer, WRONG, None)
    table = format_report(make_report([trial] * 2, [], verdicts=[True, False]))
    assert "Judged accuracy: 50.0, undecided: 0\n\nEscalated: 100.0%, fell back: 2" in table


def test_the_server_asks_the_endpoint_only_when_told_to(endpoint, sign, tmp_path):
    key, keyed = "sk-test-8d2f6b4e1a", 'api_key_env = "ENDPOINT_KEY"'
    agents = endpoint.config(tmp_path / "agents.toml", keyed, "trace = true", "retries = 0")
    cascade = endpoint.config(tmp_path / "cascade.toml", keyed, *ALWAYS)
    models = "--model", f"agents={agents}", "--model", f"cascade={cascade}"
    with Server(tmp_path, *models, env=os.environ | {"ENDPOINT_KEY": key}) as server:
        image_id = server.ask(image=in_base64(sign.read_bytes())).json()["image_id"]
        assert not endpoint.calls

        endpoint.script = {"attempt": "[Answer] 0903.456.789"}
        answered = server.ask(image_id=image_id, model="agents").json()
        assert (answered["answer"], len(answered["details"]["trace"])) == ("0903.456.789", 4)
        assert endpoint.calls[0].headers["Authorization"] == f"Bearer {key}"

        endpoint.script = {"attempt": Raw(500, {"error": {"message": key}})}
        failed = server.ask(image_id=image_id, model="agents")
        assert_refused(failed, 502, "endpoint_failure", "status 500")
        local = server.ask(image_id=image_id, model="cascade").json()
        assert local["answer"] == "0903 456 789" and "500" in local["details"]["fallback"]
        shown = failed.text + json.dumps(local) + server.http.get("/v1/models").text
    assert key not in shown + server.errors.read_text()
