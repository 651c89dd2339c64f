"""One real server, which the tests in this folder share."""

import shutil
import uuid

import pytest

from signqa import Pipeline
from tests.serving.harness import Server


@pytest.fixture(scope="session")
def network_trace(tmp_path_factory):
    """The file where strace logs the shared server's network calls, or None without strace."""
    return tmp_path_factory.mktemp("trace") / "calls.txt" if shutil.which("strace") else None


@pytest.fixture(scope="session")
def server(tmp_path_factory, network_trace):
    folder = tmp_path_factory.mktemp("server")
    # A user's own modules must not stand in for ours.
    (folder / "serving").mkdir()
    for decoy in ("serving/__init__.py", "export.py", "signqa.py"):
        (folder / decoy).write_text("raise SystemExit('imported from the working folder')")
    # With -DDD the server is still our own child, and strace stays out of its signals.
    strace = ["strace", "-DDD", "-f", "-qq", "--seccomp-bpf", "-s0", "-e", "signal=none"]
    strace += ["-e", "trace=connect,sendto,sendmmsg", "-o", network_trace]
    with Server(folder, wrapper=strace if network_trace else ()) as running:
        yield running


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory):
    """The Python API, on a store of its own."""
    with Pipeline(tmp_path_factory.mktemp("reference")) as reference:
        yield reference


@pytest.fixture(scope="session")
def new_photo(sign):
    """Makes the example sign under a new id: decoders ignore what follows a JPEG's end."""
    return lambda: sign.read_bytes() + uuid.uuid4().bytes


@pytest.fixture(scope="session")
def stored_id(server, sign):
    return server.http.post("/v1/images", content=sign.read_bytes()).json()["image_id"]
