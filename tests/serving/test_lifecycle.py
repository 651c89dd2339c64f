"""Starting, stopping and restarting."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from featurestore.errors import StoreFull
from serving import stores
from signqa import Pipeline
from tests.serving.harness import (
    PATIENCE,
    QUESTION,
    Server,
    as_served,
    free_port,
    in_base64,
    is_running,
    wait_until,
)


def stop_during_upload(server, photo, number):
    """Signals the process group, as a terminal does. The upload must still be answered."""
    processes, folder = server.processes(), Path(server.driver().cwd())
    expecting = server.send_raw("/v1/images", b"", "Expect: 100-continue", length=len(photo))
    with expecting as connection:
        assert b"100 Continue" in connection.recv(1000)  # the request is in flight
        os.killpg(server.process.pid, number)
        wait_until(lambda: not server.is_listening())
        connection.sendall(photo)
        reply = connection.makefile("rb").read()
    assert json.loads(reply.partition(b"\r\n\r\n")[2])["cached"] is False
    assert server.process.wait(PATIENCE) == 0
    assert [process for process in processes if is_running(process)] == []
    assert not folder.exists()


def kill_and_clear_up(server):
    """Every process must still stop. The folders are left for us to remove."""
    processes, (replica,) = server.processes(), server.replicas()
    mapped = (Path(region.path) for region in replica.memory_maps())
    folders = {Path(server.driver().cwd()), *(x.parent for x in mapped if x.match("signqa*/*.db"))}
    server.process.kill()
    wait_until(lambda: not is_running(processes[1]))  # the driver
    assert [process for process in processes if is_running(process)] == []
    for folder in folders:
        shutil.rmtree(folder)


def test_signals_and_restarts_lose_nothing(tmp_path, pipeline, new_photo):
    photo = new_photo()
    image_id = hashlib.sha256(photo).hexdigest()
    with Server(tmp_path) as first:
        stop_during_upload(first, photo, signal.SIGINT)
        assert first.errors.read_text() == ""

    like_a_background_job = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    with Server(tmp_path, port=first.port, wrapper=like_a_background_job) as second:
        answer = as_served(pipeline.ask(photo, "Quán tên gì?"))
        assert second.ask("Quán tên gì?", image_id=image_id).json() == answer

        # The client's open connection still holds the port when the next replica binds it.
        (replica,) = second.replicas()
        replica.kill()
        # A dying process's threads keep its port open for a moment, so wait for a new owner.
        wait_until(lambda: second.replicas() - {replica})
        assert second.ask("Quán tên gì?", image_id=image_id).json() == answer

        stop_during_upload(second, new_photo(), signal.SIGTERM)


def test_a_signal_while_starting_leaves_nothing(tmp_path):
    early = Server(tmp_path)
    wait_until(lambda: len(early.processes()) > 1, pause=0.01)
    driver = early.driver()
    early.__exit__()
    assert (early.process.returncode, early.errors.read_text()) == (0, "")
    assert not is_running(driver)


def test_a_chore_goes_on_after_any_fault(caplog):
    faults, recovered = [OSError("unplugged"), StoreFull("no room")], threading.Event()

    def chore():
        if faults:
            raise faults.pop()
        recovered.set()
        threading.Event().wait()

    stores._repeat("expire uploads", chore, pause=0)
    assert recovered.wait(PATIENCE)
    assert "no room" in caplog.text and "unplugged" in caplog.text


def test_joins_a_running_ray_and_leaves_it_running(tmp_path, server, stored_id, new_photo):
    (gcs,) = (process for process in server.processes() if process.name() == "gcs_server")
    (port,) = (port for process, _, port in server.listeners() if process == gcs)
    env = server.driver().environ()  # has that Ray's token
    with Server(tmp_path, "--ray-address", f"127.0.0.1:{port}", env=env) as guest:
        stop_during_upload(guest, new_photo(), signal.SIGTERM)
    assert server.ask(image_id=stored_id).status_code == 200


def test_quality_minimum_confidence_and_retention_reach_the_replica(tmp_path, sign, new_photo):
    flags = ["--quality", "fast", "--min-confidence", "1", "--retention", "1s"]
    with Pipeline(tmp_path / "store", quality="fast") as pipeline:
        corpus = pipeline.ask(sign, QUESTION)
        with Server(tmp_path, *flags) as strict:
            assert strict.ask(image=in_base64(sign.read_bytes())).json()["cached"]
            upload = strict.ask(image=in_base64(new_photo())).json()
            assert corpus.answer and upload["stored"]
            assert (upload["answer"], upload["evidence"]) == (None, [])
            assert strict.metric("signqa_abstentions_total", model="signqa") == 2
            wait_until(lambda: strict.ask(image_id=upload["image_id"]).status_code == 404)
            assert strict.ask(image_id=corpus.image_id).status_code == 200
            kill_and_clear_up(strict)
        assert pipeline.store.kept_photo(upload["image_id"]) is None


def assert_one_line(result, cause):
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_a_port_in_use(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_line(cli("serve", SIGNQA_PORT=str(taken.getsockname()[1])), "already in use")
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "option",
    [
        "--reader",
        "--answerer",
        "--store",
        "--ray-address",
        "--quality",
        "--min-confidence",
        "--model",
        "--retention",
        "--store-limit",
    ],
)
def test_a_bad_setting(cli, tmp_path, option):
    (tmp_path / "notes.txt").write_text("neither a bundle nor a store")
    assert_one_line(cli("serve", "--port", free_port(), option, "notes.txt"), "notes.txt")


def test_settings_that_would_do_harm(cli):
    for flags, cause in [
        (["--host", "0.0.0.0"], "--no-auth"),
        (["--api-key", ""], "a key must be"),
        (["--api-key", "same", "--ask-key", "same"], "the same key"),
        (["--retention", "30"], "such as"),
        (["--max-wait", "200"], "such as 200ms"),
    ]:
        assert_one_line(cli("serve", "--port", free_port(), *flags), cause)


def test_a_missing_gpu(cli):
    result = cli("serve", "--port", free_port(), "--device", "cuda", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("signqa: ") and "cuda" in line


def test_the_command_imports_little():
    check = "import sys, serving.command; assert not {'ray', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
