"""`signqa loadtest` against real servers."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from featurestore.store import FeatureStore
from signqa.images import image_id
from tests.serving.harness import ASK_KEY, FULL_KEY, PATIENCE, QUESTION, wait_until

# Goals that no busy machine misses: these tests are not timings.
PATIENT = "--goal", 1000 * PATIENCE, "--timeout", PATIENCE


@pytest.fixture
def held(server, stored_id):
    """Lists the server's photos. Each test must leave them as it found them."""
    store = FeatureStore(server.store)
    before = set(store.image_ids())
    yield lambda: set(store.image_ids())
    after = set(store.image_ids())
    store.close()
    assert after == before and stored_id in after


def test_own_photos_and_questions(cli, server, held, sign, tmp_path):
    # The server holds this very file already, and must still hold it afterwards.
    shutil.copy(sign, tmp_path / "phở.jpg")
    (tmp_path / "q.csv").write_text(f'image,question\nphở.jpg,{QUESTION}\nphở.jpg,"a ""b"""\n')
    load = "--rate", 8, "--duration", 1, "--new-share", 0.25
    done = cli("loadtest", server.url, "--questions", "q.csv", *load, *PATIENT, "--json")
    assert done.returncode == 0, done.stderr
    (step,) = json.loads(done.stdout)["steps"]
    total, kinds = step["total"], step["by_photo"]
    assert (total["answers"], total["errors"], total["hit_rate"]) == (8, {}, 0.75)
    assert (kinds["new"]["answers"], kinds["new"]["hit_rate"]) == (2, 0)
    assert 0 < total["p50_ms"] <= total["p95_ms"] <= total["p99_ms"]
    assert 0 < total["goodput"] == total["throughput"] <= 8
    assert "8/s" in done.stderr


def test_generated_signs_a_table_and_a_plot_without_torch(cli, server, held, tmp_path):
    load = "--photos", 2, "--rate", 10, "--clients", 2, "--duration", 0.3, "--plot", "plot.png"
    done = cli("loadtest", server.url, *load, *PATIENT, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0, done.stderr
    header, _, opened, closed = done.stdout.splitlines()
    assert all(name in header for name in ("goodput", "p50", "p95", "p99", "hits", "errors"))
    assert opened.startswith("10/s") and closed.startswith("2 at once") and "100.0%" in closed
    # The first series is drawn in matplotlib's first colour.
    colours = Image.open(tmp_path / "plot.png").convert("RGB").getcolors(1 << 24)
    assert (31, 119, 180) in {colour for _, colour in colours}
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httptools" in imported and not imported & {"torch", "ray", "training", "onnxruntime"}


def test_a_sweep_that_meets_no_goal_fails(cli, server, held):
    load = "--sweep", "--rate", 40, "--duration", 0.25, "--goal", 0.001
    done = cli("loadtest", server.url, "--photos", 1, *load, "--json")
    report = json.loads(done.stdout)
    assert [step["rate"] for step in report["steps"]] == [40, 20] and report["max_rate"] is None
    assert done.returncode == 1 and "no rate kept p99 within" in done.stderr


@contextmanager
def long_test(server, photos):
    command = [Path(sys.executable).with_name("signqa"), "loadtest", server.url, "--json"]
    command += ["--photos", str(photos), "--duration", "600", "--new-share", "0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tester:
        try:
            yield tester
        finally:
            tester.kill()


def test_ctrl_c_while_photos_are_being_stored(server, held):
    before = held()
    with long_test(server, photos=16) as tester:
        wait_until(lambda: held() > before)
        tester.stderr.close()  # as when Ctrl-C ends a `tee` too
        tester.send_signal(signal.SIGINT)
        assert tester.wait(PATIENCE) == 130


def test_two_signals_under_load_still_give_a_report(server, held):
    def answered():
        return server.metric("signqa_requests_total", route="/v1/answer", status="200")

    before = answered()
    with long_test(server, photos=1) as tester:
        wait_until(lambda: answered() > before + 10)
        tester.terminate()
        assert b"stopping" in tester.stderr.readline()
        tester.terminate()
        output, errors = tester.communicate(timeout=PATIENCE)
    report = json.loads(output)
    assert report["interrupted"] and report["steps"][0]["total"]["answers"] > 10
    assert b"Traceback" not in errors


def test_keys(cli, guarded, sign, tmp_path):
    row = {"image": image_id(sign.read_bytes()), "question": QUESTION}
    (tmp_path / "ids.jsonl").write_text(json.dumps(row))
    for key, flags, cause in [
        ("not-the-key", [], "valid API key"),
        (ASK_KEY, [], "ask-only key could not delete"),
        (FULL_KEY, [], "status 507"),
        (ASK_KEY, ["--questions", "ids.jsonl"], None),
        (ASK_KEY, ["--new-share", 1], None),
    ]:
        load = "--photos", 1, "--rate", 5, "--duration", 0.2, "--json"
        done = cli("loadtest", guarded.url, *load, *PATIENT, *flags, SIGNQA_API_KEY=key)
        assert key not in done.stdout + done.stderr
        assert done.returncode == bool(cause), done.stderr
        assert cause in done.stderr if cause else '"answers": 1,' in done.stdout
