"""A real S3 server and a real PostgreSQL, on loopback."""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.precompute.helpers import wait_for

_SERVERS = ("master", "volume", "filer", "s3")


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
def start_seaweedfs_early(request):
    """It takes no upload for its first 15 seconds, which the other tests can use."""
    if shutil.which("weed") and any(
        "seaweedfs" in test.fixturenames for test in request.session.items
    ):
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


@pytest.fixture(scope="session")
def postgres(program):
    """Makes an empty database, and returns its URL. `postgres(url)` empties that one."""
    import psycopg

    [port], password = _free_ports(1), uuid.uuid4().hex
    server_url = f"postgresql://tests:{password}@127.0.0.1:{port}"

    def connect():
        with suppress(psycopg.OperationalError):
            return psycopg.connect(f"{server_url}/postgres", autocommit=True)

    def database(url=None):
        name = url.rpartition("/")[2] if url else f"d{uuid.uuid4().hex}"
        admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        admin.execute(f"CREATE DATABASE {name}")
        return f"{server_url}/{name}"

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        prefix, who = _unprivileged(folder)
        create = [program("initdb"), "-Ddata", "-Utests", "--pwfile=password", "-Apassword"]
        subprocess.run([*prefix, *create, "-EUTF8", "--no-locale", "-N"], check=True, **who)
        command = [program("postgres"), "-Ddata", "-h127.0.0.1", f"-p{port}", "-k", "", "-F"]
        with subprocess.Popen([*prefix, *command], **who) as server:
            try:
                with wait_for(connect, server) as admin:
                    yield database
            finally:
                server.send_signal(signal.SIGINT)  # which does not wait for clients


def _unprivileged(folder):
    """A command's prefix and `Popen`'s options, to run it in that folder and not as root."""
    if os.geteuid():
        return [], {"cwd": folder}
    uid_map = Path("/proc/self/uid_map").read_text().split()
    if uid_map[2:] == ["1"]:  # an ordinary user, whom `.ci/offline` has named root
        return ["unshare", f"--map-user={uid_map[1]}"], {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *Path(folder).iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return [], {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
