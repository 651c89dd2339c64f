"""The CPU time that our server spends on an answer, beyond the answerer's own.

That is a small difference between two large figures, each of which drifts with the machine. So the
answerer runs in this process while the server is under load, in batches of the size it uses.
"""

import asyncio
import threading
import time
from itertools import islice

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.serving_setup import Corpus, Server
from serving.loadtest.client import Request
from serving.loadtest.workload import queries


async def cpu_per_answer(
    server: Server, corpus: Corpus, items: int, clients: int, seconds: float
) -> tuple[float, float]:
    """In milliseconds: the answerer's own, and what all the server's processes add to it."""
    before = await _batch_totals(server)
    await server.run(corpus.calls(items), seconds / 5).closed_loop(clients)
    after = await _batch_totals(server)
    size = round((after["sum"] - before["sum"]) / (after["count"] - before["count"]))
    answerer, done = corpus.pipeline.answerer, threading.Event()

    def answer_until_done() -> int:
        asked, answers = queries(corpus.stored, distinct=True), 0
        while not done.is_set():
            batch = [(corpus.pipeline.lookup(i).reading, text) for i, text in islice(asked, size)]
            answers += len(answerer.answer(batch))
        return answers

    own_start, server_start = _other_threads_cpu(), server.cpu_seconds()
    answered = asyncio.create_task(asyncio.to_thread(answer_until_done))
    try:
        step = await server.run(corpus.calls(items), seconds).closed_loop(clients)
    finally:
        done.set()
    served = (server.cpu_seconds() - server_start) / step.total.answers
    answers = await answered
    own = (_other_threads_cpu() - own_start) / answers
    return round(1000 * own, 2), round(1000 * (served - own), 2)


def _other_threads_cpu() -> float:
    """This thread is the load's client."""
    return time.process_time() - time.thread_time()


async def _batch_totals(server: Server) -> dict[str, float]:
    text = (await server.target.client.send(Request("GET", "/metrics"), 60)).body.decode()
    return {
        sample.name.removeprefix("signqa_batch_size_"): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if family.name == "signqa_batch_size" and sample.labels["stage"] == "answer"
    }
