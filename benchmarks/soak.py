"""The server's memory under a long, mixed load, on loopback.

Memory is that of all its processes, less mapped files: the store's pages belong to the kernel's
cache, which grows with the store. The last line of output is JSON.
"""

import argparse
import asyncio
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from statistics import linear_regression
from urllib.parse import quote

import uvloop

from benchmarks.common import add_gold_arguments, report
from benchmarks.serving_setup import OURS, Corpus, Server, running, temporary_corpus
from serving.loadtest.client import Request
from serving.loadtest.workload import Call, mixed, new_calls

ROUNDS = 15
# Pools and caches fill during the first rounds.
WARM_ROUNDS = 5


def mixture(corpus: Corpus) -> Iterator[Call]:
    """Of 200 requests: two new photos, one of which is kept; two batches; single questions."""
    new = mixed(new_calls(corpus.files), new_calls(corpus.files, store=True), 0.5)
    return mixed(mixed(corpus.calls(), corpus.calls(16), 0.01), new, 0.01)


def chores(corpus: Corpus) -> Iterator[tuple[Request, float]]:
    """The other traffic that a server gets, each request with how long its sender waits."""
    for sample in cycle(corpus.files):
        upload = sample.photo.unique()
        yield upload.request(), 60
        for path in (f"/v1/search?q={quote(sample.questions[0])}", "/metrics", "/", "/readyz"):
            yield Request("GET", path), 60
        for method in ("GET", "DELETE", "GET"):
            yield Request(method, f"/v1/images/{upload.image_id}"), 60
        yield Request("GET", f"/{upload.image_id}"), 60
        yield Request("POST", "/v1/answer", (b"not JSON",)), 60
        yield Request("POST", "/v1/images", upload.parts[1:], "image/jpeg"), 60
        yield next(corpus.calls(16)).request, 0.003


async def do_chores(server: Server, corpus: Corpus, statuses: Counter[str]) -> None:
    for request, timeout in chores(corpus):
        status = "abandoned"
        with suppress(TimeoutError):
            status = str((await server.target.client.send(request, timeout)).status)
        statuses[status] += 1
        await asyncio.sleep(1)


def footprint(server: Server) -> dict[str, int]:
    processes = server.processes()
    memory = [process.memory_info() for process in processes]
    return {
        # Only Linux tells mapped files apart.
        "memory_mb": sum(own.rss - getattr(own, "shared", 0) for own in memory) // 10**6,
        "threads": sum(process.num_threads() for process in processes),
        "open_files": sum(process.num_fds() for process in processes),
    }


async def soak(corpus: Corpus, minutes: float, rate: float) -> None:
    rows, statuses, calls = [], Counter[str](), mixture(corpus)
    async with running(OURS, corpus) as server, asyncio.TaskGroup() as tasks:
        background = tasks.create_task(do_chores(server, corpus, statuses))
        for number in range(1, ROUNDS + 1):
            step = await server.run(calls, 60 * minutes / ROUNDS).open_loop(rate, seed=number)
            row = {"minute": round(number * minutes / ROUNDS, 2), "answers": step.total.answers}
            rows.append(row | {"errors": sum(step.total.errors.values())} | footprint(server))
            print(rows[-1], step.total.errors or "", file=sys.stderr)
        background.cancel()
    warm = rows[WARM_ROUNDS:]
    trend = linear_regression(*([row[name] for row in warm] for name in ("minute", "memory_mb")))
    report(rows)
    print(json.dumps({"other_requests": statuses, "growth_mb_per_minute": round(trend.slope, 2)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--photos", type=int, default=32, help="use the first N photos")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--rate", type=float, default=25, help="requests a second")
    args = parser.parse_args()
    with temporary_corpus(args) as corpus:
        uvloop.run(soak(corpus, args.minutes, args.rate))


if __name__ == "__main__":
    main()
