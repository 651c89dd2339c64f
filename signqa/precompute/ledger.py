"""Keeps track of the photos in flight, and commits the finished ones in the background."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from featurestore.batch import Batch
from featurestore.records import Source
from signqa.errors import SignqaError
from signqa.precompute.files import Failure
from signqa.precompute.plans import Fetched, Found, Store
from signqa.precompute.stages import Work

COMMIT_SECONDS = 2.0
# Either of these brings a commit forward, and holds the job back until the commit has begun.
_FULL_BYTES, _FULL_ITEMS = 32 << 20, 10_000


@dataclass
class Counts:
    """Of files. `cached` ones needed no model: they were stored before, or are duplicates."""

    read: int = 0
    cached: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return self.read + self.cached + self.failed


class Ledger:
    """Thread-safe. Leaving it commits what is finished, whatever ended the run."""

    def __init__(
        self,
        store: Store,
        fingerprints: frozenset[str],
        counts: Counts,
        on_failure: Callable[[Failure], None],
        existing_only: bool,
    ) -> None:
        self._store = store
        self._fingerprints = fingerprints
        self._counts = counts
        self._on_failure = on_failure
        self._existing_only = existing_only
        self._changed = threading.Condition()
        # By image id: the location and source of each file that waits for that photo's features.
        self._in_flight: dict[str, list[tuple[str, Source | None]]] = {}
        self._uncommitted: set[str] = set()
        self._pending = Batch()
        self._pending_bytes = 0
        self._closing = False
        self._error: BaseException | None = None

    def admit(self, found: Iterable[Found]) -> Iterator[Work[bytes]]:
        """The photos that need a model, each once. Settles all the others."""
        for item in found:
            with self._changed:
                self._wait_for_room()
                if self._closing:
                    return
                work = self._admit(item)
            if work:
                yield work

    def finish(self, batch: Iterable[Work[Batch]]) -> None:
        with self._changed:
            self._wait_for_room()
            for work in batch:
                files = self._in_flight.pop(work.image_id)
                if isinstance(work.content, SignqaError):
                    for location, _ in files:
                        self.fail(Failure(location, str(work.content)))
                    continue
                self._pending.extend(work.content)
                self._pending_bytes += work.content.nbytes
                self._uncommitted.add(work.image_id)
                for _, source in files:
                    self._record(work.image_id, source)
                self._counts.read += 1
                self._counts.cached += len(files) - 1

    def fail(self, failure: Failure) -> None:
        with self._changed:
            self._counts.failed += 1
            self._on_failure(failure)

    def __enter__(self) -> Self:
        self._committer = ThreadPoolExecutor(1, "commit")
        self._committer.submit(self._commit_until_closed)
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._committer.shutdown()
        if self._error:
            raise self._error

    def _admit(self, item: Found) -> Work[bytes] | None:
        if isinstance(item, Failure):
            self.fail(item)
            return None
        if isinstance(item, Fetched) and item.image_id not in self._uncommitted:
            if item.image_id in self._in_flight:
                self._in_flight[item.image_id].append((item.location, item.source))
                return None
            if missing := self._store.missing(item.image_id, self._fingerprints):
                self._in_flight[item.image_id] = [(item.location, item.source)]
                return Work(item.image_id, missing, item.data)
        self._record(item.image_id, item.source)
        self._counts.cached += 1
        return None

    def _record(self, image_id: str, source: Source | None) -> None:
        if source:
            self._pending.add_source(image_id, source)

    def _is_full(self) -> bool:
        return len(self._pending) >= _FULL_ITEMS or self._pending_bytes >= _FULL_BYTES

    def _wait_for_room(self) -> None:
        while self._is_full() and not self._error and not self._closing:
            self._changed.notify_all()
            self._changed.wait()
        if self._error:
            raise self._error

    def _commit_until_closed(self) -> None:
        try:
            due, last = time.monotonic() + COMMIT_SECONDS, False
            while not last:
                with self._changed:
                    wait = due - time.monotonic()
                    self._changed.wait_for(lambda: self._closing or self._is_full(), wait)
                    batch, last = self._pending, self._closing
                    self._pending, self._pending_bytes = Batch(), 0
                    self._changed.notify_all()
                due = time.monotonic() + COMMIT_SECONDS
                if batch:
                    self._store.commit(batch, existing_only=self._existing_only)
                with self._changed:
                    self._uncommitted.difference_update(r.image_id for r in batch.records)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()
