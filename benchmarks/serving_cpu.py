"""Splits our server's CPU time between the answerer and all the rest, by thread. Linux only.

Timing the answerer apart and subtracting would not do: its time varies from one process and one
moment to the next by more than the server adds.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.serving_setup import Server
from serving.loadtest.workload import Call
from signqa.bundle import GRAPH

SUPPORTED = sys.platform == "linux"
# The answer stage's threads run `Pipeline.answer_batch`, and the graph has threads of its own.
_MODEL_THREADS = ("answer_", f"{Path(GRAPH).stem}_")


def with_named_threads() -> dict[str, str]:
    """The environment that the server needs."""
    hook = {"PYTHONPATH": str(Path(__file__).with_name("serving_hook"))}
    return os.environ | (hook if SUPPORTED else {})


async def cpu_per_answer(
    server: Server, calls: Iterator[Call], clients: int, seconds: float
) -> tuple[float, float]:
    """In milliseconds: the answerer's, and that of every other thread in every process."""
    before = _cpu_seconds(server)
    answers = (await server.run(calls, seconds).closed_loop(clients)).total.answers
    model, total = (now - then for now, then in zip(_cpu_seconds(server), before, strict=True))
    if not model:
        sys.exit(f"the server has no threads named {' or '.join(_MODEL_THREADS)}")
    return round(1000 * model / answers, 2), round(1000 * (total - model) / answers, 2)


def _cpu_seconds(server: Server) -> tuple[float, float]:
    model = total = 0.0
    for process in server.processes():
        total += sum(process.cpu_times()[:2])
        for thread in process.threads():
            with suppress(OSError):  # it has just ended
                name = Path(f"/proc/{process.pid}/task/{thread.id}/comm").read_text()
                if name.startswith(_MODEL_THREADS):
                    model += thread.user_time + thread.system_time
    return model, total
