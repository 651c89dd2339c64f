"""Quick models, and a real S3 server."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from signqa.precompute import stages
from signqa.precompute.stages import Models
from tests.precompute.helpers import wait_for
from tests.tiny_vision import tiny_vision

_SERVERS = ("master", "volume", "filer", "s3")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return Models(("vit",), vision=tiny_vision(tmp_path_factory.mktemp("vit"), seed=0))


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    return Models(("vit",), vision=tiny_vision(tmp_path_factory.mktemp("vit"), seed=1))


@pytest.fixture
def model_runs(monkeypatch):
    """The fingerprint of a model for each photo that it is run on."""
    runs, run = [], stages.Extractor._run

    def counted(extractor, role, pixels):
        runs.extend([extractor._fingerprints[role]] * len(pixels))
        return run(extractor, role, pixels)

    monkeypatch.setattr(stages.Extractor, "_run", counted)
    return runs


@pytest.fixture(scope="session")
def seaweedfs(program):
    """A client of a SeaweedFS on loopback, and the variables that lead others to it."""
    from pyarrow.fs import S3FileSystem

    weed, key, secret = program("weed"), "tests", uuid.uuid4().hex
    flags = [f"-{server}.port{kind}" for server in _SERVERS for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
    variables = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {"name": key, "credentials": credentials, "actions": ["Admin"]}
    # Not `tmp_path`, which is too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [weed, "server", "-s3", "-ip=127.0.0.1", "-master.telemetry=false", "-dir=."]
        command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=64"]
        command += ["-master.volumeSizeLimitMB=64", "-master.electionTimeout=500ms"]
        command += ["-volume.minFreeSpace=0"]
        command += [f"-{name}.localSocket={folder}/{name}.sock" for name in ("filer", "s3")]
        command += [f"{flag}={port}" for flag, port in ports.items()]
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        with subprocess.Popen(command, cwd=folder) as server:
            try:
                wait_for(lambda: _is_listening(ports["-s3.port"]), server)
                client = S3FileSystem(
                    access_key=key,
                    secret_key=secret,
                    region="us-east-1",
                    endpoint_override=endpoint,
                    allow_bucket_creation=True,
                )
                client.create_dir("corpus")
                yield client
            finally:
                server.kill()
                for name in _SERVERS:  # no flag moves these
                    port = ports[f"-{name}.port.grpc"]
                    Path(f"/tmp/seaweedfs-{name}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture(scope="session", autouse=True)
def _start_seaweedfs_early(request):
    """It takes no upload for its first 15 seconds, which the other tests can use."""
    if shutil.which("weed") and any("s3" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("seaweedfs")


@pytest.fixture
def s3(seaweedfs):
    """Uploads files under a new prefix, and returns its URL."""

    def upload(files):
        prefix = f"corpus/{uuid.uuid4().hex}"
        for name, data in files.items():
            with seaweedfs.open_output_stream(f"{prefix}/{name}", compression=None) as stream:
                stream.write(data)
        return f"s3://{prefix}"

    return upload


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
