"""A step of the pipeline that takes items one by one and runs them in batches."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from ray import serve

from serving.metrics import Metrics
from signqa.batching import unwrap
from signqa.errors import SignqaError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stage(Generic[Item, Result]):
    """Never waits to fill a batch: a batch is whatever arrived while its threads were busy.

    The threads are its own, so a cheap stage never queues behind a costly one. `run` returns an
    item's error in that item's place. Works only inside a Serve replica.
    """

    def __init__(
        self,
        name: str,
        run: Callable[[list[Item]], Sequence[Result | SignqaError]],
        metrics: Metrics,
        *,
        batch_size: int,
        threads: int,
    ) -> None:
        pool = ThreadPoolExecutor(threads, name)
        sizes, seconds = metrics.batch_size.labels(name), metrics.stage_seconds.labels(name)

        async def run_batch(items: list[Item]) -> list[Result | SignqaError]:
            sizes.observe(len(items))
            with seconds.time():
                return list(await asyncio.get_running_loop().run_in_executor(pool, run, items))

        run_batch.__name__ = f"{name}_batch"  # labels Ray's own batch metrics
        self._submit = serve.batch(
            max_batch_size=batch_size, batch_wait_timeout_s=0, max_concurrent_batches=threads
        )(run_batch)

    async def __call__(self, item: Item) -> Result:
        return unwrap(await self._submit(item))
