"""The same questions through each placement of the stages, for `benchmarks.cluster`."""

import argparse
import sys
import time
from collections.abc import Sequence

from benchmarks.serving_setup import OURS, Corpus, Server, running, temporary_corpus

CLIENTS = 32
COMMANDS = {
    "together": OURS,
    "split": (*OURS, "--split"),
    "split, behind Serve's proxy": (sys.executable, "-m", "benchmarks.proxied_server"),
}


async def measure(args: argparse.Namespace, seconds: float) -> list[dict[str, object]]:
    """`args` choose the `Corpus`."""
    with temporary_corpus(args) as corpus:
        return [
            {"placement": name} | await _measure_one(command, corpus, seconds)
            for name, command in COMMANDS.items()
        ]


async def _measure_one(command: Sequence[str], corpus: Corpus, seconds: float) -> dict[str, object]:
    start = time.perf_counter()
    async with running(command, corpus) as server:
        ready = time.perf_counter() - start
        await server.run(corpus.calls(), seconds / 4).closed_loop(CLIENTS)  # to warm up
        before = _cpu_seconds(server)
        busy = (await server.run(corpus.calls(), seconds).closed_loop(CLIENTS)).total
        cpu = _cpu_seconds(server) - before
        alone = (await server.run(corpus.calls(), seconds / 2).closed_loop(1)).total
    return {
        "answers_per_s": round(busy.throughput),
        "cpu_ms_each": round(1000 * cpu / busy.answers, 1),
        "one_at_a_time_per_s": round(alone.throughput),
        "first_answer_s": round(ready, 1),
        "errors": sum((*busy.errors.values(), *alone.errors.values())),
    }


def _cpu_seconds(server: Server) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in server.processes())
