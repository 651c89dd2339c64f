"""A value that is made on first use."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Lazy(Generic[Value]):
    """Unlike `functools.cached_property`, makes its value once however many threads ask."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self.value: Value | None = None
        self._make = make
        self._lock = threading.Lock()

    def __call__(self) -> Value:
        with self._lock:
            if self.value is None:
                self.value = self._make()
            return self.value
