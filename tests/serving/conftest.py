"""Real servers, which the tests in this folder share."""

import json
import os
import shutil
import uuid

import pytest

from featurestore.batch import Batch
from featurestore.records import Source
from signqa import Pipeline
from signqa.answering.inputs import TOKENIZER
from signqa.bundle import Bundle, write_bundle
from tests.serving.harness import ASK_KEY, CORPUS_NAME, FULL_KEY, Server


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
    wrapper = strace if network_trace else ()
    with Server(folder, "--allow-host", "signs.test", wrapper=wrapper) as running:
        yield running


@pytest.fixture(scope="session")
def other_answerer(tmp_path_factory):
    """The built-in answerer with its vocabulary shuffled, so that its answers differ."""
    bundle, folder = Bundle("answerer"), tmp_path_factory.mktemp("other")
    files = {name: bundle.file(name).read_bytes() for name in bundle.manifest.files}
    tokenizer = json.loads(files[TOKENIZER])
    tokenizer["model"]["vocab"][4:] = tokenizer["model"]["vocab"][:3:-1]
    write_bundle(folder, "answerer", files | {TOKENIZER: json.dumps(tokenizer).encode()}, {})
    return folder


@pytest.fixture(scope="session")
def guarded(tmp_path_factory, sign, other_answerer):
    """Needs a key, and has no room for uploads. Its corpus is the sign, as `CORPUS_NAME`."""
    folder = tmp_path_factory.mktemp("guarded")
    with Pipeline(folder / "store") as pipeline:
        names = Batch()
        names.add_source(pipeline.read(sign).image_id, Source(CORPUS_NAME, str(sign), ""))
        pipeline.store.commit(names)
    flags = ["--ask-key", ASK_KEY, "--store-limit", "1kB", "--model", f"other={other_answerer}"]
    env = os.environ | {"SIGNQA_API_KEY": f"a-second-key {FULL_KEY}"}
    with Server(folder, *flags, env=env, key=FULL_KEY) as running:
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
