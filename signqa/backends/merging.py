"""Joins the batches of threads that wait for the same device."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Merger(Generic[Item, Result]):
    """Nothing waits to fill a batch: one holds what arrived while `worker`, a thread, was busy."""

    def __init__(self, run: Callable[[Sequence[Item]], list[Result]], worker: Executor) -> None:
        self._run, self._worker = run, worker
        self._waiting: deque[tuple[Sequence[Item], Future[list[Result]]]] = deque()

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        future: Future[list[Result]] = Future()
        self._waiting.append((items, future))
        self._worker.submit(self._drain)
        return future.result()

    def _drain(self) -> None:
        self._settle([self._waiting.popleft() for _ in range(len(self._waiting))])

    def _settle(self, calls: list[tuple[Sequence[Item], Future[list[Result]]]]) -> None:
        try:
            results = iter(self._run([item for items, _ in calls for item in items]))
        except Exception as error:
            if len(calls) == 1:
                calls[0][1].set_exception(error)
                return
        else:
            for items, future in calls:
                future.set_result(list(islice(results, len(items))))
            return
        for call in calls:  # one caller's bad item must not fail the others
            self._settle([call])
