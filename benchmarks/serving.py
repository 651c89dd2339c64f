"""The HTTP server's latency and throughput, beside the in-process pipeline's.

Starts a server of its own on loopback, with a temporary store. Each case is a closed loop, and
the client shares the server's cores. The last line of output is the table in JSON.
"""

import argparse
import asyncio
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np

from benchmarks.common import SIGNQA, add_gold_arguments, as_new, load_photos, report
from signqa import images, photos
from signqa.batching import unwrap
from signqa.cached_reader import GROUP_PHOTOS
from signqa.pipeline import QUESTION_BATCH, Pipeline
from training.labelled import LabelledPhoto


@dataclass(frozen=True)
class Workload:
    photos: list[bytes]
    queries: list[tuple[str, str]]  # image id and question


@dataclass(frozen=True)
class Result:
    """Latency is per call; the rate counts items."""

    work: str
    through: str
    clients: int
    items_per_call: int
    items_per_second: float
    p50_ms: float
    p99_ms: float


def load(labelled: list[LabelledPhoto]) -> Workload:
    files = [photos.load(photo.image) for photo in labelled]
    ids = map(images.image_id, files)
    return Workload(
        files, [(i, qa.question) for i, p in zip(ids, labelled, strict=True) for qa in p.qa]
    )


@contextmanager
def running_server(store: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(SIGNQA), "serve", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--store", str(store)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            if not (server.stdout and server.stdout.readline()):
                sys.exit("the server did not start")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


async def closed_loop(
    call: Callable[[], Awaitable[object]], clients: int, done: Callable[[], bool]
) -> tuple[list[float], float]:
    """Each call's seconds, and the whole run's."""
    latencies = []

    async def client() -> None:
        while not done():
            start = time.perf_counter()
            await call()
            latencies.append(time.perf_counter() - start)

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies, time.perf_counter() - start


async def measure(
    work: Workload, pipeline: Pipeline, http: aiohttp.ClientSession, seconds: float, new: int
) -> list[Result]:
    async def post(route: str, **body: Any) -> Any:
        async with http.post(route, raise_for_status=True, **body) as reply:
            return await reply.json()

    async def ask_python(queries: list[tuple[str, str]]) -> object:
        return [unwrap(answer) for answer in pipeline.ask_batch(queries)]

    async def ask_http(queries: list[tuple[str, str]]) -> object:
        items = [{"image_id": image_id, "question": question} for image_id, question in queries]
        if len(items) == 1:
            return await post("/v1/answer", json=items[0])
        answers = (await post("/v1/answers", json={"items": items}))["answers"]
        assert not any("error" in answer for answer in answers), answers
        return answers

    async def read_python(files: list[bytes]) -> object:
        return [unwrap(result) for result in pipeline.read_batch(map(as_new, files))]

    async def read_http(files: list[bytes]) -> object:
        return await post("/v1/images", data=as_new(files[0]))

    async def case(
        name: str, through: str, call: Callable[[Any], Awaitable[object]], clients: int, size: int
    ) -> Result:
        # Photos differ in cost, so those cases all read the same ones; questions run for a time.
        reading = name == "new photos"
        items: Iterator[object] = cycle(work.photos if reading else work.queries)
        sent, deadline = 0, time.perf_counter() + seconds

        def next_call() -> Awaitable[object]:
            nonlocal sent
            count = min(size, new - sent) if reading else size
            sent += count
            return call(list(islice(items, count)))

        def done() -> bool:
            return sent >= new if reading else time.perf_counter() > deadline

        latencies, elapsed = await closed_loop(next_call, clients, done)
        p50, p99 = (round(1000 * float(x), 1) for x in np.percentile(latencies, (50, 99)))
        return Result(name, through, clients, size, round(sent / elapsed, 1), p50, p99)

    # The two share a store, so the photos are read once for both.
    for result in pipeline.read_batch(work.photos):
        unwrap(result)
    for ask in (ask_python, ask_http):
        await ask(work.queries[:QUESTION_BATCH])
    return [
        await case("stored-photo questions", "Pipeline", ask_python, 1, 1),
        await case("stored-photo questions", "Pipeline", ask_python, 1, QUESTION_BATCH),
        await case("stored-photo questions", "/v1/answer", ask_http, 1, 1),
        await case("stored-photo questions", "/v1/answer", ask_http, 32, 1),
        await case("stored-photo questions", "/v1/answers", ask_http, 2, QUESTION_BATCH),
        await case("new photos", "Pipeline", read_python, 1, 1),
        await case("new photos", "Pipeline", read_python, 1, GROUP_PHOTOS),
        await case("new photos", "/v1/images", read_http, 1, 1),
        await case("new photos", "/v1/images", read_http, GROUP_PHOTOS, 1),
    ]


async def run(work: Workload, seconds: float, new: int) -> list[Result]:
    with (
        tempfile.TemporaryDirectory() as store,
        running_server(Path(store)) as url,
        Pipeline(store) as pipeline,
    ):
        async with aiohttp.ClientSession(url) as http:
            return await measure(work, pipeline, http, seconds, new)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--photos", type=int, default=48, help="photos read in each case")
    parser.add_argument("--seconds", type=float, default=5, help="length of each question case")
    args = parser.parse_args()
    work = load(load_photos(args)[: args.photos])
    report([asdict(result) for result in asyncio.run(run(work, args.seconds, args.photos))])


if __name__ == "__main__":
    main()
