"""Hides the latency of object storage."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def prefetch(items: Iterable[Callable[[], Result] | Result], ahead: int) -> Iterator[Result]:
    """Runs up to `ahead` calls at once, and yields their results in order.

    An item that is a result already is yielded straight away, past the calls.
    """
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(ahead, "prefetch") as pool:
        for item in items:
            if callable(item):
                running.append(pool.submit(item))
            else:
                yield item
            while running and (len(running) >= ahead or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
