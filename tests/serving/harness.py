"""Runs `signqa serve` as a user would, and watches it from outside."""

import base64
import http.client
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from serving import schemas

QUESTION = "Số điện thoại là gì?"
FULL_KEY, ASK_KEY = "full-7f3a9c1e5b", "ask-2d8e4f6a0c"
CORPUS_NAME = "quận 1/phở bò.jpg"
PATIENCE = 180  # seconds; only a broken server runs into it


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, pause=0.05) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)


def in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def as_served(result, **changes) -> dict:
    """The reply that the server should give in place of a `Pipeline`'s result."""
    return result.to_json() | {"cached": True, "stored": True} | changes


def assert_refused(reply, status, code, cause=""):
    error = schemas.Error.model_validate(reply.json()).error
    assert (reply.status_code, error.code) == (status, code)
    assert cause in error.message


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def reply_on(connection: socket.socket) -> httpx.Response:
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


class Client:
    def __init__(self, port: int, key=None):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)
        self.http.headers.update(bearer(key) if key else {})

    def ask(self, question=QUESTION, **photo) -> httpx.Response:
        return self.http.post("/v1/answer", json={"question": question, **photo})

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have those labels."""
        return sum(sample.value for sample in self.samples(name, **labels))

    def samples(self, name: str, **labels: str) -> list:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return [s for s in samples if s.name == name and labels.items() <= s.labels.items()]


class Server(Client):
    """Leads a process group of its own, as a terminal's job does. The store is `folder/store`."""

    def __init__(self, folder: Path, *args, port=None, wrapper=(), env=None, key=None):
        super().__init__(port or free_port(), key)
        self.store = folder / "store"
        self.errors = folder / f"errors-{self.port}.txt"
        command = [Path(sys.executable).with_name("signqa"), "serve", "--port", str(self.port)]
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*wrapper, *command, "--store", "store", *args],
                cwd=folder,
                env=env,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

    def __enter__(self):
        try:
            assert self.url in self.process.stdout.readline(), self.errors.read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)

    def send_raw(self, route: str, body: bytes, *headers: str, length=None) -> socket.socket:
        """Posts without waiting for the reply. A longer `length` leaves the body unfinished."""
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        head = [f"POST {route} HTTP/1.1", "Host: localhost", *headers]
        head.append(f"Content-Length: {length or len(body)}")
        connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
        return connection

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def listeners(self) -> list[tuple[psutil.Process, str, int]]:
        found = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                sockets = process.net_connections("inet")
                found += [(process, *s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN]
        return found

    def replicas(self) -> set[psutil.Process]:
        return {process for process, _, port in self.listeners() if port == self.port}

    def driver(self) -> psutil.Process:
        (driver,) = psutil.Process(self.process.pid).children()
        return driver
