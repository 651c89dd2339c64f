"""Runs the stages on Ray Data. The driver still lists, fetches and commits.

A dataset cannot be made from a stream, and Ray may run any task twice. So the dataset is a range
of tickets, each good for one numbered batch, which waits at a desk until its features are back.
When the tickets run out, or a worker is lost, a new dataset starts at the first open ticket.
"""

import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, redirect_stdout, suppress
from itertools import chain
from typing import Any

from featurestore.batch import Batch
from signqa.batching import batches, unwrap
from signqa.errors import SignqaError
from signqa.precompute.stages import GPU_BATCH, Models, Work

_CPU_BATCH = 4
# A dataset ends after this many tickets, and the next one loads its models afresh.
_TICKETS_PER_WORKER, _MOST_TICKETS = 500, 20_000
_ATTEMPTS = 5


def run(
    todo: Iterable[Work[bytes]],
    finish: Callable[[list[Work[Batch]]], None],
    models: Models,
    fingerprints: frozenset[str],
    address: str,
    workers: int | None,
) -> None:
    stream = batches(todo, GPU_BATCH if models.wants_gpus else _CPU_BATCH)
    if not (first := next(stream, None)):
        return  # a rerun with nothing to do needs no cluster
    # Under `uv run`, Ray would ship the working folder, corpus and all.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    with redirect_stdout(sys.stderr):  # where Ray would announce a lost node
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # Ray's errors here share no base class
            raise SignqaError(f"cannot join Ray at {address}: {error}") from error
        try:
            _run(chain([first], stream), finish, models, fingerprints, workers)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise SignqaError(f"the Ray job failed: {cause}") from error
        finally:
            ray.shutdown()


def _run(
    stream: Iterator[list[Work[bytes]]],
    finish: Callable[[list[Work[Batch]]], None],
    models: Models,
    fingerprints: frozenset[str],
    workers: int | None,
) -> None:
    from signqa.precompute import dataset

    plan = dataset.Plan(models, fingerprints, workers)
    feed = _Feed(dataset.open_desk(), stream, plan.batches_in_flight)
    size = min(_TICKETS_PER_WORKER * plan.workers, _MOST_TICKETS)
    failures = Counter[int]()
    with closing(feed):
        while not feed.is_done():
            start = feed.first_open()
            try:
                with closing(plan.run(feed.desk, range(start, start + size))) as results:
                    for ticket, outcome in results:
                        if feed.settle(ticket):
                            finish(unwrap(outcome))
                        if feed.is_done():
                            break
            except dataset.LOSSES:
                failures[stuck := feed.first_open()] += 1
                if failures[stuck] == _ATTEMPTS:  # as for a photo that crashes every worker
                    raise
                print("signqa: a Ray worker was lost; its photos are sent again", file=sys.stderr)


class _Feed:
    """Puts batches on the desk, from a thread, as fast as features come back."""

    def __init__(self, desk: Any, stream: Iterator[list[Work[bytes]]], window: int) -> None:
        self.desk = desk
        self._room = threading.Semaphore(window)
        self._out: set[int] = set()
        self._issued = 0
        self._closed = False
        self._ended: Future[None] = Future()
        self._thread = threading.Thread(target=self._feed, args=[stream], daemon=True)
        self._thread.start()

    def settle(self, ticket: int) -> bool:
        """False for a ticket that is past the end, or that Ray ran again."""
        if ticket not in self._out:
            return False
        self._out.remove(ticket)
        self.desk.clear.remote(ticket)
        self._room.release()
        return True

    def first_open(self) -> int:
        """The lowest ticket that is not settled."""
        issued = self._issued  # read first, as the feeding goes on
        return min(self._out.copy(), default=issued)

    def is_done(self) -> bool:
        """Raises what stopped the stream, once the batches before that are back."""
        if self._ended.done() and not self._out:
            self._ended.result()
            return True
        return False

    def close(self) -> None:
        self._closed = True
        self._room.release()
        self._thread.join(5)  # it may be deep in a listing

    def _feed(self, stream: Iterator[list[Work[bytes]]]) -> None:
        import ray

        try:
            for ticket, batch in enumerate(stream):
                self._room.acquire()
                if self._closed:
                    return
                self._out.add(ticket)
                self._issued = ticket + 1
                # In a list, the reference reaches the desk unopened.
                self.desk.put.remote(ticket, [ray.put(batch)])
            self._ended.set_result(None)
        except BaseException as error:
            self._ended.set_exception(error)
        if not self._closed:
            with suppress(Exception):  # a lost cluster shows in the dataset
                self.desk.close.remote()
