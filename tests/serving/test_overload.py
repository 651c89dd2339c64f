"""Full queues, deadlines and clients that leave."""

import json
import os
import time
from contextlib import ExitStack

import pytest

from serving import gate, schemas
from serving.errors import Overloaded
from serving.exchange import MAX_HELD_BYTES
from serving.gate import Gate, Pace
from serving.metrics import Metrics
from signqa.images import MAX_BYTES
from tests.agents.scripted import Scripted
from tests.serving.harness import (
    QUESTION,
    Server,
    as_served,
    assert_refused,
    in_base64,
    reply_on,
    wait_until,
)


def admitted(door, stack):
    count = 0
    with pytest.raises(Overloaded):
        while count < 10_000:
            stack.enter_context(door.enter())
            count += 1
    return count


@pytest.mark.parametrize(("seconds_each", "length"), [(1 / 1024, 256), (1 / 64, 16), (10, 4)])
def test_a_queue_is_as_long_as_its_wait_allows(seconds_each, length, monkeypatch):
    monkeypatch.setattr(gate.time, "monotonic", lambda: now)
    door = Gate("work", Metrics(), lambda: door.inside * seconds_each, 0.25, floor=4, burst=50)
    for now, burst in [(0, 50), (0.5, 0), (1.4, 0), (3, 50)]:  # noqa: B007
        with ExitStack() as stack:
            assert admitted(door, stack) == length + burst


def test_a_queue_shortens_while_an_overload_lasts(monkeypatch):
    now, wait = 0, 2
    monkeypatch.setattr(gate.time, "monotonic", lambda: now)
    door = Gate("work", Metrics(), lambda: wait, 1, floor=0)
    for wait in [2] * 100 + [0.9]:  # noqa: B007
        with pytest.raises(Overloaded):
            door.check()
    now = 2
    assert door.check() is False


def test_the_pace_counts_threads_together_skips_idle_time_and_follows_changes():
    pace, now = Pace(guess=1, memory=1), 0
    for batch_seconds in (0.1, 0.4):
        for _ in range(200):
            now += 5
            for _ in range(2):
                pace.start(now)
            now += batch_seconds
            for _ in range(2):
                pace.finish(now, items=10)
        assert pace.seconds_per_item == pytest.approx(batch_seconds / 20)


def wait_until_idle(server):
    wait_until(lambda: not server.metric("signqa_pending_items"))


def flood(server, stack, route, bodies):
    """Opens every connection first, so that the requests come faster than any machine answers."""
    connections = [stack.enter_context(server.send_raw(route, b"", length=len(b))) for b in bodies]
    for connection, body in zip(connections, bodies, strict=True):
        connection.sendall(body)
    return connections


def test_a_burst_is_answered_and_a_flood_is_cut_short(server, pipeline, sign, stored_id):
    question = " ".join([QUESTION] * 10)
    body = json.dumps({"question": question, "image_id": stored_id}).encode()
    answer = as_served(pipeline.ask(sign, question))
    before = server.metric("signqa_rejections_total", queue="questions")
    time.sleep(1)  # the calm spell after which a burst is let in
    with ExitStack() as stack:
        replies = list(map(reply_on, flood(server, stack, "/v1/answer", [body] * 900)))
    refused = [reply for reply in replies if reply.status_code != 200]
    assert schemas.MAX_ITEMS <= [r.json() for r in replies].count(answer) == 900 - len(refused)
    assert refused
    for reply in refused:
        assert_refused(reply, 429, "overloaded", "questions")
        assert int(reply.headers["retry-after"]) >= 1
    assert server.metric("signqa_rejections_total", queue="questions") - before == len(refused)
    assert server.ask(image_id=stored_id).status_code == 200


def test_a_full_reader_refuses_early_and_drops_what_is_abandoned(server, stored_id, new_photo):
    def photos_read():
        return server.metric("signqa_batch_size_sum", stage="read")

    before, left = photos_read(), server.metric("signqa_requests_total", status="499")
    with ExitStack() as stack:
        waiting = []
        while not server.metric("signqa_rejections_total", queue="photos"):
            waiting += flood(server, stack, "/v1/images", [new_photo() for _ in range(30)])
            assert len(waiting) < 900
        # No byte of this body is ever sent.
        early = stack.enter_context(server.send_raw("/v1/images", b"", length=1000))
        assert_refused(reply_on(early), 429, "overloaded", "photos")
        assert server.ask(image_id=stored_id).status_code == 200
        queued = server.metric("signqa_pending_items", stage="read")
        started = photos_read()
    wait_until_idle(server)
    assert server.metric("signqa_requests_total", status="499") - left > queued / 2
    server.http.post("/v1/images", content=new_photo())  # behind all that is left of them
    assert before < started and photos_read() - started < queued / 2


def test_a_request_past_its_deadline_is_dropped(server, new_photo):
    before = server.metric("signqa_batch_size_sum", stage="read")
    items = [{"question": QUESTION, "image": in_base64(new_photo())} for _ in range(200)]
    deadline = {"X-Request-Timeout": "0.3"}
    reply = server.http.post("/v1/answers", json={"items": items}, headers=deadline)
    assert_refused(reply, 504, "deadline_exceeded", "0.3 s")
    wait_until_idle(server)
    server.http.post("/v1/images", content=new_photo())
    assert server.metric("signqa_batch_size_sum", stage="read") - before < 100

    with server.send_raw("/v1/images", b"a", "X-Request-Timeout: 0.1", length=2) as stalled:
        assert_refused(reply_on(stalled), 504, "deadline_exceeded")


def test_waiting_bodies_are_bounded_in_bytes(server, stored_id):
    def upload():
        return server.http.post("/v1/images", content=bytes(4 << 20))

    with ExitStack() as stack:
        for _ in range(MAX_HELD_BYTES // MAX_BYTES):
            stack.enter_context(
                server.send_raw("/v1/images", bytes(MAX_BYTES - 1), length=MAX_BYTES)
            )
        wait_until(lambda: upload().status_code == 429)
        assert_refused(upload(), 429, "overloaded", "bytes")
        assert server.ask(image_id=stored_id).status_code == 200
    wait_until(lambda: upload().status_code == 400)


def test_a_slow_endpoint_holds_up_only_a_cascades_doubtful_questions(tmp_path, pipeline, sign):
    questions = QUESTION, "Chủ quán thích món nào nhất?"
    doubtful, sure = sorted(questions, key=lambda text: pipeline.ask(sign, text).confidence)
    threshold = f"cascade.threshold = {pipeline.ask(sign, sure).confidence}"
    with ExitStack() as stack:
        endpoint = stack.enter_context(Scripted())
        endpoint.script = {"attempt": endpoint.hang}
        config = endpoint.config(tmp_path / "cascade.toml", threshold, "concurrency = 1")
        server = stack.enter_context(Server(tmp_path, "--answerer", config))
        image_id = server.http.post("/v1/images", content=sign.read_bytes()).json()["image_id"]
        slow, quick = ({"question": text, "image_id": image_id} for text in (doubtful, sure))

        flood(server, stack, "/v1/answer", [json.dumps(slow).encode()] * 70)
        wait_until(lambda: server.metric("signqa_rejections_total", queue="generations"))
        assert_refused(server.ask(**slow), 429, "overloaded", "generations")
        assert server.ask(**quick).json()["details"]["source"] == "local"

        flood(server, stack, "/v1/answers", [json.dumps({"items": [slow] * 40}).encode()])
        wait_until(lambda: server.metric("signqa_pending_items", stage="decode") >= 64 + 32)
        (answer,) = server.http.post("/v1/answers", json={"items": [quick]}).json()["answers"]
        assert answer["details"]["source"] == "local"


def test_only_background_threads_give_way(server, stored_id):
    (replica,) = server.replicas()
    niceness = [os.getpriority(os.PRIO_PROCESS, thread.id) for thread in replica.threads()]
    assert replica.nice() == os.nice(0) == min(niceness) < max(niceness)
