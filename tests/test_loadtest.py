"""The load tester's engine, against small servers whose behaviour is known."""

import asyncio
import io
import json
import socket
import time
from contextlib import asynccontextmanager
from itertools import islice, repeat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import uvloop
from PIL import Image

from serving import gate
from serving.loadtest import loops, target, workload
from serving.loadtest.client import Client, LoadTestError, Reply, Request
from serving.loadtest.loops import Run, Timing, arrivals, best, sweep
from serving.loadtest.results import Tally, figures
from serving.loadtest.target import Target
from serving.loadtest.workload import Call, Photo, Sample
from signqa import images

CALL = Call("stored", Request("POST", "/v1/answer", (b"{}",)))
HIT = b'{"cached": true}'


def http(status=200, body=HIT, headers=""):
    return f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


@asynccontextmanager
async def serving(respond):
    """`respond(method, path, body)` gives the bytes to send back, or None to hang up."""

    async def handle(reader, writer):
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                body = await reader.readexactly(int(head.split("Content-Length:")[1]))
                if (reply := await respond(*head.split()[:2], body)) is None:
                    break
                writer.write(reply)
        except (EOFError, OSError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    try:
        async with Target(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as tested:
            yield tested
    finally:
        server.close()


def against(respond, action):
    async def run():
        async with serving(respond) as tested:
            return await action(tested)

    return uvloop.run(run())


def test_arrivals_are_poisson():
    times = np.array(list(arrivals(20_000, 10, seed=1)))
    gaps = np.diff(times, prepend=0) * 2000
    assert len(times) == 20_000 and gaps.min() >= 0 and times[-1] < 10
    for gap in (0.1, 1, 3):
        assert (gaps > gap).mean() == pytest.approx(np.exp(-gap), abs=0.01)
    assert np.histogram(times, 5)[0] == pytest.approx(4000, 0.06)


def test_an_open_loop_does_not_wait_for_replies():
    everyone = asyncio.Barrier(30)

    async def respond(*_):
        await everyone.wait()
        return http()

    step = against(respond, lambda t: Run(t, repeat(CALL), Timing(0.3, 60, 60)).open_loop(100))
    assert (step.total.answers, step.total.errors, step.met_goal) == (30, {}, True)


def test_a_stalled_client_counts_the_delay_and_warns():
    def calls():
        time.sleep(0.6)
        yield from repeat(CALL)

    async def respond(*_):
        return http()

    step = against(respond, lambda t: Run(t, calls(), Timing(0.2, timeout=60)).open_loop(100))
    assert step.total.answers == 20 and step.total.p50_ms > 400
    assert step.total.goodput == 0 and not step.met_goal
    assert "the client is a bottleneck" in step.warnings[0]


def test_requests_past_the_connection_limit_are_errors(monkeypatch):
    async def respond(*_):
        await asyncio.sleep(60)

    monkeypatch.setattr(loops, "MAX_CONNECTIONS", 5)
    step = against(respond, lambda t: Run(t, repeat(CALL), Timing(0.1, timeout=1)).open_loop(500))
    assert step.total.requests == 50 and set(step.total.errors) == {"not sent", "timeout"}
    assert "connections" in step.warnings[0]


def test_a_closed_loop_keeps_its_clients_in_flight():
    inside, seen = set(), []

    async def respond(*_):
        inside.add(asyncio.current_task())
        await asyncio.sleep(0.01)
        seen.append(1)
        return http()

    step = against(respond, lambda t: Run(t, repeat(CALL), Timing(0.3)).closed_loop(3))
    assert len(inside) == 3, "one connection for each client"
    assert step.total.answers == len(seen) and step.total.p50_ms >= 9


def test_every_outcome_is_counted_under_its_name():
    chunked = (
        b'HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n{"cached"\r\n7\r\n:false}\r\n'
    )
    replies = [http(), chunked + b"0\r\n\r\n", http(headers="Connection: close\r\n"), http()]
    replies += [http(429), http(500), http(body=b"<html>"), http(body=b"[]"), b"nonsense", None]

    async def respond(*_):
        return replies.pop()

    step = against(respond, lambda t: Run(t, repeat(CALL), Timing(0.2, 60, 60)).open_loop(50))
    assert step.total.errors == {"429": 1, "500": 1, "bad reply": 2, "connection": 2}
    assert (step.total.answers, step.total.hit_rate, step.total.within_goal) == (4, 0.75, 0.4)


def test_figures():
    tally = Tally()
    for ms in range(1, 101):
        tally.add(Reply(200, HIT), 1, ms / 1000, now=ms / 25, goal=0.08)
    tally.add(Reply(200, b'{"answers": [{"cached": true}, {"error": {}}]}'), 2, 0, 9, 0.08)
    got = figures([tally], seconds=2, goal=0.08)
    assert (got.p50_ms, got.p95_ms, got.p99_ms) == (50, 95, 99)
    # The last answer came after four seconds, not two.
    assert (got.throughput, got.goodput, got.errors) == (25, 20, {"bad reply": 1})


def step_at(rate, met_goal, errors=()):
    total = SimpleNamespace(errors=errors)
    return SimpleNamespace(rate=rate, seconds=10, met_goal=met_goal, total=total)


def test_a_sweep_lets_an_overloaded_server_recover(monkeypatch):
    shortened = False

    async def measure(rate):
        nonlocal shortened
        shortened = rate > (80 if shortened else 100)
        return step_at(rate, not shortened, {"429": 1} if shortened else {})

    async def rest(seconds):
        nonlocal shortened
        shortened &= seconds <= gate._CALM_SECONDS

    monkeypatch.setattr(loops.asyncio, "sleep", rest)
    assert best(asyncio.run(sweep(measure, 20))).rate > 95


@pytest.mark.parametrize("limit", [0.1, 0.7, 19, 20, 333, 12_345])
def test_a_sweep_finds_the_limit(limit):
    async def measure(rate):
        return step_at(rate, met_goal=rate <= limit)

    steps = asyncio.run(sweep(measure, 20))
    assert len(steps) <= 16
    assert best(steps) is None if limit < 0.5 else limit / 1.05 <= best(steps).rate <= limit


@pytest.mark.parametrize("kind", images.FORMATS)
def test_unique_copies_have_new_ids_and_the_same_pixels(kind):
    Image.radial_gradient("L").convert("RGB").save(file := io.BytesIO(), kind)
    photo = Photo("a", file.getvalue())
    first, second = photo.unique(), photo.unique()
    assert first.image_id == images.image_id(b"".join(first.parts)) != second.image_id
    assert np.array_equal(images.decode(b"".join(first.parts)), images.decode(file.getvalue()))


def test_the_share_of_new_photos_and_distinct_questions():
    assert sum(islice(workload.mixed(repeat(0), repeat(1), 0.15), 200)) == 30
    samples = [Sample("a", ["x", "y"]), Sample("b", ["x"])]
    assert set(islice(workload.queries(samples), 99)) == {("a", "x"), ("a", "y"), ("b", "x")}
    assert len(set(islice(workload.queries(samples, distinct=True), 99))) == 99


class Store:
    """Refuses each request once as busy. Uploads time out, and are stored a little later."""

    def __init__(self, delete_status):
        self.held, self.refused, self.delete_status = set(), set(), delete_status

    async def respond(self, method, path, body):
        if path == "/v1/access":
            return http(body=b'{"access": "full"}')
        if (path, body) not in self.refused:
            self.refused.add((path, body))
            return http(429)
        if method == "POST":
            asyncio.get_running_loop().call_later(0.7, self.held.add, images.image_id(body))
            return http(504, json.dumps({"error": {"message": "too\x1b late"}}).encode())
        if self.delete_status == 204:
            self.held.remove(path.rpartition("/")[2])
        return http(self.delete_status, b"")


def store_one(server, monkeypatch):
    monkeypatch.setattr(target, "SETTLE_SECONDS", 0.8)
    against(server.respond, lambda t: t.store([Sample(Photo("a.jpg", b"a"), ["?"])]))


def test_a_photo_that_is_stored_after_its_request_failed_is_deleted(monkeypatch):
    server = Store(204)
    with pytest.raises(LoadTestError, match=r"^a\.jpg: status 504 too late$"):
        store_one(server, monkeypatch)
    assert len(server.refused) == 2 and not server.held


def test_photos_that_cannot_be_deleted_are_listed(monkeypatch):
    server = Store(500)
    with pytest.raises(LoadTestError, match="cannot delete 1 of") as caught:
        store_one(server, monkeypatch)
    listing = Path(str(caught.value).rpartition(" are in ")[2])
    assert set(listing.read_text().split()) == server.held
    listing.unlink()


def test_another_kind_of_server_gets_no_photo():
    paths = []

    async def respond(method, path, body):
        paths.append(path)
        return http(body=b"<html>")

    with pytest.raises(LoadTestError, match="does not answer as signqa"):
        against(respond, lambda t: t.store([Sample(Photo("a", b"a"), ["?"])]))
    assert paths == ["/v1/access"]


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("127.0.0.1:8000", None),
        ("ftp://127.0.0.1", None),
        ("http://127.0.0.1:secret", None),
        ("http://me:secret@127.0.0.1", None),
        ("http://127.0.0.1/?key=secret", None),
        ("http://127.0.0.1", "secret\r\nMore: headers"),
    ],
)
def test_a_bad_url_or_key_is_refused_and_not_repeated(url, key):
    with pytest.raises(LoadTestError) as caught:
        Client(url, key)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "cannot reach"),
        ("--rate nan", "--rate"),
        ("--new-share 2", "--new-share"),
        ("--sweep --clients 2", "--sweep"),
        ("--images bad", "broken.png: not an image"),
        ("--images good --plot good/photo.png", "overwrite the input"),
    ],
)
def test_the_command_names_what_is_wrong(cli, tmp_path, flags, cause):
    for name in ("bad", "good"):
        (tmp_path / name).mkdir()
    (tmp_path / "bad/broken.png").write_text("text")
    Image.new("RGB", (8, 8)).save(tmp_path / "good/photo.png")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("loadtest", url, "--photos", 1, *flags.split())
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr
