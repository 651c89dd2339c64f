"""Two replicas on a small disk of their own: one is killed, and the disk fills up."""

import errno
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from PIL import Image

from tests.deploy import monitoring
from tests.serving.harness import (
    FULL_KEY,
    QUESTION,
    Server,
    as_served,
    assert_refused,
    in_base64,
    wait_until,
)
from tests.test_images import encode

# The temporary folder is on that disk too, as it is on most machines. Ray needs a short path.
OWN_DISK = [
    *("unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])),
    *("sh", "-c", 'mount -t tmpfs -o size=48m disk /mnt && TMPDIR=/mnt exec "$@"', "sh"),
]


@pytest.fixture(scope="module")
def pair(tmp_path_factory, program):
    program("unshare")
    if subprocess.run([*OWN_DISK, "true"]).returncode:
        pytest.skip("may not mount a disk")
    folder = tmp_path_factory.mktemp("pair")
    flags = ["--replicas", "2", "--api-key", FULL_KEY, "--store", "/mnt/store"]
    with Server(folder, *flags, wrapper=OWN_DISK, key=FULL_KEY) as running:
        running.http.headers["Connection"] = "close"  # so that requests go to either replica
        wait_until(lambda: len(running.replicas()) == 2)
        yield running


@pytest.fixture
def prometheus(pair, program, tmp_path):
    """Gives the value of a PromQL expression, or None."""
    with monitoring.prometheus(program, tmp_path, [f"127.0.0.1:{pair.port}"], FULL_KEY) as url:

        def value(query):
            with suppress(httpx.TransportError, ValueError, IndexError):
                reply = httpx.get(f"{url}/api/v1/query", params={"query": query}, trust_env=False)
                return float(reply.json()["data"]["result"][0]["value"][1])

        yield value


def test_prometheus_sees_all_replicas_and_outlives_one(pair, prometheus, pipeline, sign):
    image_id = pair.http.post("/v1/images", content=sign.read_bytes()).json()["image_id"]
    answered = 'signqa_requests_total{route="/v1/answer",status="200"}'
    before = pair.metric("signqa_requests_total", route="/v1/answer", status="200")

    def ask_and_count(total):
        for _ in range(30):
            assert pair.ask(image_id=image_id).status_code == 200
        wait_until(lambda: prometheus(answered) == before + total)

    ask_and_count(30)
    survivor, victim = pair.replicas()
    victim.kill()
    wait_until(lambda: len(pair.replicas() - {victim}) == 2)
    assert survivor in pair.replicas()
    ask_and_count(60)
    assert prometheus("signqa_replicas") == 2
    assert prometheus("sum(resets(signqa_requests_total[1h]))") == 0
    assert prometheus("signqa_store_images") >= 1
    assert prometheus("histogram_quantile(0.5, signqa_stage_seconds_bucket{stage='answer'})") > 0
    for model in (pipeline.reader, pipeline.answerer):
        assert prometheus(f"signqa_model_info{{fingerprint='{model.fingerprint}'}}") == 1


def test_replicas_killed_under_load_lose_nothing_and_return(pair, pipeline, sign, new_photo):
    stored = pair.http.post("/v1/images", content=sign.read_bytes()).json()["image_id"]
    replies, failures, done = [], [], threading.Event()

    def client(uploads):
        while not done.is_set():
            photo = {"image": in_base64(new_photo())} if uploads else {"image_id": stored}
            try:
                replies.append(pair.ask(**photo).json())
            except httpx.TransportError as error:
                failures.append(error)
                done.wait(0.1)

    def wait_for_uploads():
        start = len(replies)
        wait_until(lambda: sum(not reply["cached"] for reply in replies[start:]) >= 2)

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, uploads) for uploads in (True, True, True, False)]
        try:
            wait_for_uploads()
            victims = pair.replicas()
            for victim in victims:
                victim.kill()
            wait_until(lambda: len(pair.replicas() - victims) == 2)
            wait_for_uploads()
        finally:
            done.set()
    assert failures and [client.result() for client in clients] == [None] * 4

    answer = as_served(pipeline.ask(sign, QUESTION))
    assert all(reply | {"image_id": stored, "cached": True} == answer for reply in replies)
    for image_id in {reply["image_id"] for reply in replies}:
        assert pair.ask(image_id=image_id).json() == answer | {"image_id": image_id}
    wait_until(lambda: pair.metric("signqa_pending_items") == 0)


def test_a_full_disk_refuses_uploads_and_still_answers(pair, pipeline, sign):
    stored = pair.http.post("/v1/images", content=sign.read_bytes()).json()["image_id"]
    answer = as_served(pipeline.ask(sign, QUESTION))
    photo = Image.open(sign).resize((1600, 1200))
    large = encode(photo, "BMP")  # more than any pages that the store has spare
    filler = Path(f"/proc/{pair.process.pid}/root/mnt/filler")
    with filler.open("wb", buffering=0) as file, pytest.raises(OSError) as full:
        while True:
            file.write(bytes(1 << 20))
    assert full.value.errno == errno.ENOSPC

    assert_refused(pair.http.post("/v1/images", content=large), 507, "store_full", "disk")
    assert pair.ask(image=in_base64(large)).json()["stored"] is False
    for _ in range(10):
        assert pair.ask(image_id=stored).json() == answer
        assert pair.ask(image=in_base64(sign.read_bytes())).json() == answer
    assert pair.metric("signqa_requests_total", status="507") == 1

    filler.unlink()
    assert pair.http.post("/v1/images", content=large).json()["stored"]
