"""Admission: a queue is as long as the time that it takes, so it fits any machine."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from serving.errors import Overloaded
from serving.metrics import Metrics

_CALM_SECONDS = 1
# In a lasting overload the queue is always full, so a shorter one keeps the stage as busy.
# Much shorter, and its batches would be small, which costs more for each item.
_LASTING_REFUSALS, _SHORTENED = 100, 0.7


class Pace:
    """The time that a busy stage has lately taken per item, all its threads together."""

    def __init__(self, guess: float, memory: float) -> None:
        self._seconds, self._items, self._memory = guess, 1.0, memory
        self.running, self._since = 0, 0.0

    @property
    def seconds_per_item(self) -> float:
        return self._seconds / self._items

    def start(self, now: float) -> None:
        if not self.running:
            self._since = now
        self.running += 1

    def finish(self, now: float, items: int) -> None:
        elapsed, self._since = now - self._since, now
        kept = math.exp(-elapsed / self._memory)
        self._seconds = kept * self._seconds + elapsed
        self._items = kept * self._items + items
        self.running -= 1


class Gate:
    """Admits work while `wait()`, in seconds, is within `max_wait`, or fewer than `floor` are in.

    A burst cannot be told from the start of an overload. So `burst` more are let in, once, and
    that allowance returns only after a calm spell.
    """

    def __init__(
        self,
        name: str,
        metrics: Metrics,
        wait: Callable[[], float],
        max_wait: float,
        *,
        floor: int,
        burst: int = 0,
        on_refusal: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.inside = 0
        self._name, self._wait, self._max_wait = name, wait, max_wait
        self._floor, self._burst, self._allowance = floor, burst, burst
        self._last_crowded, self._refused = -math.inf, 0
        self._rejections, self._on_refusal = metrics.rejections.labels(name), on_refusal

    def check(self) -> bool:
        """Raises `Overloaded` as `enter` would. True if only the burst allowance has room."""
        if self.inside < self._floor or (wait := self._wait()) < _SHORTENED * self._max_wait:
            return False
        now = time.monotonic()
        if now - self._last_crowded > _CALM_SECONDS:
            self._allowance, self._refused = self._burst, 0
        if wait < self._max_wait and self._refused < _LASTING_REFUSALS:
            return False
        self._last_crowded = now
        if self._allowance:
            return True
        self._refused += 1
        self._rejections.inc()
        self._on_refusal(self._name)
        raise Overloaded(self._name, max(1, math.ceil(wait - self._max_wait)))

    @contextmanager
    def enter(self, count: int = 1) -> Iterator[None]:
        if self.check():
            self._allowance -= 1
        self.inside += count
        try:
            yield
        finally:
            self.inside -= count
