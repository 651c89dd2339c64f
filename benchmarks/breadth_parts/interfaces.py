"""The same work through the command line, Python and HTTP. Any failure ends the benchmark."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import httpx
import psutil

from benchmarks.breadth_parts.inputs import gold_file
from benchmarks.common import SIGNQA, free_port
from serving.loadtest.client import Client as Sender
from serving.loadtest.client import Request
from serving.schemas import MAX_ITEMS
from signqa import images
from signqa.batching import batches, unwrap
from signqa.pipeline import Pipeline

Pairs = Sequence[tuple[Path, str]]
_TIMEOUT, _RETRY_SECONDS = 120, 0.05


@dataclass
class Commands:
    """Times include start-up."""

    store: Path
    peak_mb: int = 0
    name = "command"

    def run(self, *args: object) -> None:
        env = os.environ | {"SIGNQA_STORE": str(self.store)}
        command = [SIGNQA, *map(str, args)]
        with TemporaryFile("w+") as errors:
            job = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=errors)
            threading.Thread(target=self._watch, args=[job.pid], daemon=True).start()
            if job.wait():
                errors.seek(0)
                sys.exit(f"signqa {' '.join(command[1:4])} failed:\n{errors.read()}")

    def _watch(self, pid: int) -> None:
        """A child's own `ru_maxrss` would start at this process's size."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            while True:
                self.peak_mb = max(self.peak_mb, process.memory_info().rss // 10**6)
                time.sleep(0.02)

    def read(self, photos: Sequence[Path]) -> None:
        self.run("read", *photos)

    def ask(self, pairs: Pairs) -> None:
        if len({photo for photo, _ in pairs}) == 1:
            self.run("ask", pairs[0][0], *(text for _, text in pairs))
        else:
            self.run("answer", gold_file(self.store.parent, pairs))

    def caption(self, photos: Sequence[Path]) -> None:
        self.run("caption", *photos)

    def search(self, texts: Sequence[str]) -> None:
        for text in texts:
            self.run("search", text)


@dataclass
class Library:
    pipeline: Pipeline
    name = "python"

    def read(self, photos: Sequence[Path]) -> None:
        list(map(unwrap, self.pipeline.read_stream(photos)))

    def ask(self, pairs: Pairs) -> None:
        list(map(unwrap, self.pipeline.ask_stream(pairs)))

    def caption(self, photos: Sequence[Path]) -> None:
        list(map(unwrap, self.pipeline.caption_stream(photos)))

    def search(self, texts: Sequence[str]) -> None:
        assert all(map(self.pipeline.search, texts))


@dataclass
class Client:
    http: httpx.Client
    name = "http"

    def read(self, photos: Sequence[Path]) -> None:
        self.together(4, lambda photo: self.post("images", content=photo.read_bytes()), photos)

    def ask(self, pairs: Pairs) -> None:
        for group in batches(self._items(pairs), MAX_ITEMS):
            assert all(
                "answer" in x for x in self.post("answers", json={"items": group})["answers"]
            )

    def ask_apart(self, pairs: Pairs, clients: int) -> None:
        """With the load tester's client: httpx's own cost per request grows with its threads."""
        bodies = iter([json.dumps(item).encode() for item in self._items(pairs)])

        async def ask(sender: Sender) -> None:
            for body in bodies:
                request = Request("POST", "/v1/answer", (body,))
                while (reply := await sender.send(request, _TIMEOUT)).status == 429:
                    await asyncio.sleep(_RETRY_SECONDS)
                assert reply.status == 200, reply.body

        async def ask_all() -> None:
            with closing(Sender(str(self.http.base_url))) as sender:
                await asyncio.gather(*(ask(sender) for _ in range(clients)))

        asyncio.run(ask_all())

    def chat(self, pairs: Pairs) -> None:
        for photo, question in pairs:
            url = f"data:image/jpeg;base64,{base64.b64encode(photo.read_bytes()).decode()}"
            parts = [
                {"type": "image_url", "image_url": {"url": url}},
                {"type": "text", "text": question},
            ]
            messages = [{"role": "user", "content": parts}]
            self.post("chat/completions", json={"model": "signqa", "messages": messages})

    def caption(self, photos: Sequence[Path]) -> None:
        bodies = [{"image_id": _id_of(photo)} for photo in photos]
        self.together(8, lambda body: self.post("caption", json=body), bodies)

    def search(self, texts: Sequence[str]) -> None:
        for text in texts:
            assert self.http.get("/v1/search", params={"q": text}).json()["results"]

    def by_name(self, method: str, names: Sequence[str]) -> None:
        for name in names:
            self.http.request(method, f"/v1/images/{name}").raise_for_status()

    def post(self, route: str, **body: object) -> dict:
        """A refusal is sent again, and its cost counts."""
        while (reply := self.http.post(f"/v1/{route}", **body)).status_code == 429:
            time.sleep(_RETRY_SECONDS)
        return reply.raise_for_status().json()

    def together(self, clients: int, send: Callable, items: Sequence[object]) -> None:
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(send, items))

    def _items(self, pairs: Pairs) -> list[dict[str, str]]:
        ids = {photo: _id_of(photo) for photo in dict(pairs)}
        return [{"image_id": ids[x], "question": text} for x, text in pairs]


def _id_of(photo: Path) -> str:
    return images.image_id(photo.read_bytes())


@contextmanager
def served(store: Path, figures: dict[str, float], split: bool) -> Iterator[httpx.Client]:
    """Notes in `figures` how long it took to start and to stop, and its memory."""
    port, start = free_port(), time.perf_counter()
    command = [SIGNQA, "serve", "--port", str(port), "--store", store, *["--split"] * split]
    with (
        psutil.Popen(command, stdout=subprocess.PIPE) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=_TIMEOUT, trust_env=False
        ) as http,
    ):
        try:
            if not server.stdout.readline():
                sys.exit("the server did not start")
            figures["serve_ready_s"] = time.perf_counter() - start
            yield http
            family = [server, *server.children(recursive=True)]
            figures["serve_mb"] = sum(own.memory_full_info().pss for own in family) / 1e6
        finally:
            start = time.perf_counter()
            with suppress(psutil.NoSuchProcess):
                server.terminate()
            server.wait()
            figures["serve_stopped_s"] = time.perf_counter() - start
