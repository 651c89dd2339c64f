"""A step of the pipeline that takes items one by one and runs them in batches."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from ray import serve

from serving.exchange import note_times
from serving.gate import Pace
from serving.metrics import Metrics
from serving.threads import background_pool
from signqa.batching import unwrap
from signqa.errors import SignqaError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(slots=True)
class _Job(Generic[Item]):
    items: Sequence[Item]
    queued: float
    started: float = 0.0


class Metered(ABC, Generic[Item, Result]):
    """Work that knows its pace, and how much of it is waiting."""

    def __init__(self, pace: Pace) -> None:
        self.pace, self._pending = pace, 0

    def backlog(self) -> float:
        """The seconds that the items now waiting or running should take."""
        return self._pending * self.pace.seconds_per_item

    async def __call__(self, item: Item) -> Result:
        return unwrap((await self.together([item]))[0])

    @abstractmethod
    async def together(self, items: Sequence[Item]) -> list[Result | SignqaError]:
        """Several items for the price of queueing one."""


class Stage(Metered[Item, Result]):
    """Never waits to fill a batch: a batch is whatever arrived while its threads were busy.

    The threads are its own, so a cheap stage never queues behind a costly one. `run` returns an
    item's error in that item's place. A cancelled call's item is left out of its batch. Works
    only inside a Serve replica.
    """

    def __init__(
        self,
        name: str,
        run: Callable[[list[Item]], Sequence[Result | SignqaError]],
        metrics: Metrics,
        pace: Pace,
        *,
        batch_size: int,
        threads: int,
        background: bool = False,
    ) -> None:
        super().__init__(pace)
        self._name, self._batch_size = name, batch_size
        self._pending_gauge = metrics.pending.labels(name)
        pool = background_pool(threads, name) if background else ThreadPoolExecutor(threads, name)
        sizes, seconds = metrics.batch_size.labels(name), metrics.stage_seconds.labels(name)
        waits = metrics.queue_seconds.labels(name)

        async def run_batch(jobs: list[_Job[Item]]) -> list[list[Result | SignqaError]]:
            start = time.perf_counter()
            for job in jobs:
                job.started = start
                waits.observe(start - job.queued)
            items, counts = [x for job in jobs for x in job.items], [len(job.items) for job in jobs]
            sizes.observe(len(items))
            pace.start(start)
            try:
                outcomes = iter(await asyncio.get_running_loop().run_in_executor(pool, run, items))
                return [list(islice(outcomes, count)) for count in counts]
            finally:
                end = time.perf_counter()
                pace.finish(end, len(items))
                seconds.observe(end - start)

        run_batch.__name__ = f"{name}_batch"  # labels Ray's own batch metrics
        self._submit = serve.batch(
            max_batch_size=batch_size, batch_wait_timeout_s=0, max_concurrent_batches=threads
        )(run_batch)

    def fullness(self) -> float:
        """The items waiting or running, counted in full batches."""
        return self._pending / self._batch_size

    async def together(self, items: Sequence[Item]) -> list[Result | SignqaError]:
        """They count as one towards `batch_size`."""
        job = _Job(items, time.perf_counter())
        self._count(len(items))
        try:
            outcomes: list[Result | SignqaError] = await self._submit(job)
        finally:
            self._count(-len(items))
            job.items = ()  # a cancelled job stays in Serve's queue until its turn
        running = time.perf_counter() - job.started
        note_times({"queue": job.started - job.queued, self._name: running})
        return outcomes

    def _count(self, change: int) -> None:
        self._pending += change
        self._pending_gauge.set(self._pending)
