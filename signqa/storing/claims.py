"""Keeps two threads from doing the same work at once."""

import threading
from collections.abc import Iterator, Set
from contextlib import contextmanager


class Claims:
    """Locks by name. A thread takes all its names in one step, so threads cannot deadlock."""

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, names: Set[str]) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._held.isdisjoint(names))
            self._held.update(names)
        try:
            yield
        finally:
            with self._changed:
                self._held.difference_update(names)
                self._changed.notify_all()
