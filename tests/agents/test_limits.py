"""Time, retries, calls, concurrency, secrets and the operator's file."""

import logging
import threading
import time
from email.utils import formatdate

import pytest

from signqa.agents.answerer import open_remote
from signqa.agents.config import read_config
from signqa.agents.endpoint import retry_after
from signqa.answerers import predict
from signqa.errors import BadSetting, EndpointFailure
from signqa.settings import Settings
from tests.agents.scripted import FAILED, PATIENCE, Raw, Scripted, each, in_turn
from tests.serving.harness import wait_until

ONE, KEY = "agents = 1", "sk-test-5c1e9b7a3f"
KEYED = 'api_key_env = "ENDPOINT_KEY"'


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr("signqa.agents.endpoint._FIRST_BACKOFF", 0.01)
    monkeypatch.setenv("ENDPOINT_KEY", KEY + "\n")


@pytest.mark.parametrize("status", [0, 408, 429, 500, 503])
def test_a_passing_fault_is_retried_a_bounded_number_of_times(endpoint, ask, status):
    endpoint.script = {"attempt": in_turn(Raw(status), Raw(status), "phở", *[Raw(status)] * 9)}
    assert ask(ONE).details["calls"] == 3
    with pytest.raises(EndpointFailure, match=str(status or "cannot reach")):
        ask(ONE, "retries = 1")
    assert len(endpoint.calls) == 5


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Raw(400, {"error": {"message": "no\nimages"}}), "status 400: no images"),
        (Raw(401, {"error": {"message": "bad key sk-te***3f"}}), "401: check the key"),
        (Raw(200, "<html>"), "not a chat completion"),
        (Raw(200, {"choices": []}), "not a chat completion"),
    ],
)
def test_a_lasting_fault_is_named_and_not_retried(endpoint, ask, reply, cause):
    endpoint.script = {"attempt": reply}
    with pytest.raises(EndpointFailure, match=cause):
        ask(ONE)
    assert len(endpoint.calls) == 1


def test_a_429_pauses_every_question(endpoint, remote, photo):
    endpoint.script = {"attempt": in_turn(Raw(429, headers={"Retry-After": "0.4"}), "phở")}
    answerer = remote(ONE, "retries = 0")
    [refused], [answered] = (predict(answerer, [(photo, "gì?")]) for _ in range(2))
    assert "429" in str(refused) and answered.answer == "phở"
    assert endpoint.calls[1].time - endpoint.calls[0].time >= 0.4


def test_a_pause_past_the_deadline_fails_at_once(endpoint, remote, photo):
    endpoint.script = {"attempt": Raw(429, headers={"Retry-After": "600"})}
    outcomes = predict(remote(ONE, "concurrency = 1"), [(photo, "gì?")] * 3)
    assert all("asks for no calls" in str(outcome) for outcome in outcomes)
    assert len(endpoint.calls) == 1


def test_retry_after_in_each_form():
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert 200 < retry_after({"retry-after": formatdate(time.time() + 300, usegmt=True)}) <= 300
    assert retry_after({"retry-after": "inf"}) == 3600
    assert [retry_after({"retry-after": x}) for x in ("", "soon", "-1", "nan")] == [None] * 4


def test_a_slow_call_is_given_up_and_retried(endpoint, ask):
    endpoint.script = {"attempt": endpoint.hang}
    found = ask(ONE, "timeout = 0.2", "retries = 1", "cascade.threshold = 1")
    assert found.details["calls"] == 2 and "no reply within 0.2 s" in found.details["fallback"]


def test_the_deadline_keeps_the_votes_that_were_cast(endpoint, ask):
    endpoint.script = {"attempt": lambda call: endpoint.hang(call) if call.agent else "phở"}
    found = ask("deadline = 2")
    assert (found.answer, found.confidence) == ("phở", 1 / 3)


def test_a_dead_endpoint_costs_a_queue_one_deadline(endpoint, remote, photo):
    endpoint.script = {"attempt": endpoint.hang}
    answerer, start = remote(ONE, "deadline = 0.5", "concurrency = 1"), time.monotonic()
    outcomes = predict(answerer, [(photo, "gì?")] * 60)
    assert all("deadline" in str(outcome) for outcome in outcomes)
    assert time.monotonic() - start < 60 * 0.5 / 2


def test_a_queue_outlasts_the_deadline_while_replies_come(endpoint, remote, photo):
    endpoint.script = {"attempt": lambda _: time.sleep(0.1) or "phở"}
    outcomes = predict(remote(ONE, "deadline = 1.5", "concurrency = 1"), [(photo, "gì?")] * 17)
    assert [outcome.answer for outcome in outcomes] == ["phở"] * 17


def test_calls_in_flight_are_limited(endpoint, remote, photo):
    pair, inside, seen = threading.Barrier(2, timeout=PATIENCE), [], []

    def reply(call):
        inside.append(call)
        pair.wait()
        time.sleep(0.05)
        seen.append(len(inside))
        inside.remove(call)
        return "phở"

    endpoint.script = {"attempt": reply}
    predict(remote("agents = 4", "concurrency = 2"), [(photo, "gì?")] * 2)
    assert (len(seen), max(seen)) == (8, 2)


def test_calls_are_limited_and_the_reattempt_comes_before_descriptions(endpoint, ask):
    endpoint.script = {"attempt": FAILED, "parse": "[Text] phở bò", "reattempt": "phở"}
    assert ask(ONE, "max_calls = 3").answer == "phở"
    assert endpoint.roles == ["attempt", "parse", "reattempt"]
    endpoint.script = {"attempt": each(*[Raw(500)] * 3)}
    with pytest.raises(EndpointFailure, match="used its 4 calls"):
        ask("max_calls = 4")
    assert len(endpoint.calls) == 3 + 4


def test_cancelling_stops_the_calls_and_frees_the_turn(endpoint, remote, photo):
    endpoint.script = {"attempt": lambda x: endpoint.hang(x) if x.data["question"] == "1" else "a"}
    answerer = remote(ONE, "concurrency = 1", "timeout = 600", "deadline = 600")
    first = answerer.submit((photo, "1"))
    wait_until(lambda: endpoint.calls)
    assert first.cancel()
    assert answerer.submit((photo, "2")).result(PATIENCE / 2).answer == "a"
    assert len(endpoint.calls) == 2


def test_the_key_goes_to_the_endpoint_and_nowhere_else(endpoint, ask, remote, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    complaint = Raw(400, {"error": {"message": f"{'x' * 190} {KEY}"}})
    endpoint.script = {"attempt": each(f"[Answer] {KEY}", complaint, Raw(401, KEY))}
    found = ask(KEYED, "trace = true")
    assert {call.headers["Authorization"] for call in endpoint.calls} == {f"Bearer {KEY}"}
    assert len(found.details["trace"]) == 4 and KEY[:8] not in repr(found) + caplog.text
    fingerprint = remote(KEYED).fingerprint
    monkeypatch.setenv("ENDPOINT_KEY", "another")
    assert remote(KEYED).fingerprint == fingerprint != remote(KEYED, ONE).fingerprint


@pytest.mark.parametrize(("lines", "sent"), [((), None), ((KEYED,), f"Bearer {KEY}")])
def test_ambient_settings_neither_redirect_nor_leak(endpoint, ask, monkeypatch, lines, sent):
    with Scripted() as other:
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Team: ambient")
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        elsewhere = Raw(307, headers={"Location": f"{other.url}/chat/completions"})
        endpoint.script = {"attempt": each("phở", elsewhere, elsewhere)}
        assert ask(*lines).answer == "phở"
    assert len(endpoint.calls) == 3 and not other.calls
    for call in endpoint.calls:
        assert "ambient" not in str(call.headers) and call.headers["Authorization"] == sent


def test_parameters_replace_the_usual_ones(endpoint, ask):
    endpoint.script = {"attempt": "phở"}
    ask(ONE)
    ask(ONE, "[parameters]", "max_completion_tokens = 50")
    usual, own = (call.body.keys() - {"model", "messages"} for call in endpoint.calls)
    assert (usual, own) == ({"temperature", "max_tokens"}, {"max_completion_tokens"})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("deadlien = 5", "deadlien: Extra inputs"),
        ("agents = 0", "agents: Input should be greater"),
        ("timeout = nan", "timeout"),
        ("agents = ", "not valid TOML"),
        (f'api_key = "{KEY}"', "put the key in a variable"),
        (f'api_key_env = "{KEY}"', "api_key_env: String should match"),
        ('api_key_env = "NO_SUCH_VARIABLE"', "is not set"),
        ("parameters.stream = true", "may not set stream"),
        ("cascade.threshold = 50", "cascade.threshold"),
        ('cascade.answerer = "agents.toml"', "not another endpoint"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(remote, line, cause):
    with pytest.raises(BadSetting, match=cause) as refusal:
        remote(line)
    assert KEY not in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize("url", ["http://me:secret@127.0.0.1/v1", "http://127.0.0.1/?k=secret", ""])
def test_the_address_must_be_given_and_hold_no_secret(tmp_path, url):
    with pytest.raises(BadSetting, match="cannot read"):
        open_remote(path := tmp_path / "a.toml", Settings.resolve())
    path.write_text(f'base_url = "{url}"\nmodel = "m"')
    with pytest.raises(BadSetting, match="base_url") as refusal:
        read_config(path)
    assert "secret" not in str(refusal.value)


def test_a_file_saved_by_notepad_reads_the_same(endpoint, tmp_path):
    clean = read_config(path := endpoint.config(tmp_path / "a.toml", ONE))
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert read_config(path) == clean
