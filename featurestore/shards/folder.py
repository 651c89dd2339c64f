"""Reads and publishes a corpus's shards."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from featurestore.batch import Batch
from featurestore.errors import DamagedRecord, StoreMissing
from featurestore.shards import layout
from featurestore.shards.bucket import (
    SHARDS,
    Bucket,
    MissingObject,
    Parser,
    Part,
    heir_of,
    shard_name,
    time_of,
)
from featurestore.shards.prefetch import prefetch


def read_batches(url: str) -> Iterator[Batch]:
    """Every shard's batch, oldest first. A damaged shard is raised after all the sound ones."""
    return ShardFolder(url, create=False).batches()


def sound_first(reads: Iterable[Callable[[], Part]], ahead: int) -> Iterator[Part]:
    """Runs reads of shards side by side. Damage is raised at the end."""

    def attempt(read: Callable[[], Part]) -> Part | DamagedRecord:
        try:
            return read()
        except DamagedRecord as error:
            return error.with_traceback(None)

    damaged = []
    parts: Iterator[Part | DamagedRecord] = prefetch((partial(attempt, x) for x in reads), ahead)
    for part in parts:
        if isinstance(part, DamagedRecord):
            damaged.append(part)
        else:
            yield part
    if damaged:
        others = f" (and {len(damaged) - 1} more)" if damaged[1:] else ""
        replaced = isinstance(damaged[0], MissingObject)  # by a compaction, since the listing
        advice = "try again" if replaced else "remove it, and precompute again"
        raise DamagedRecord(f"{damaged[0]}{others}: {advice}")


class ShardFolder:
    """`names` has the shards that were there on opening, oldest first.

    `deleted` has the ids that had a tombstone then. No batch goes in or out with one of those.
    """

    def __init__(self, url: str, create: bool) -> None:
        self.bucket = Bucket(url)
        self.names = self.bucket.shards()
        if not self.names and not create:
            raise StoreMissing(f"there are no shards in {self.bucket.url}")
        self.deleted = frozenset(self.bucket.tombstones().values())
        self._newest = time_of(self.names[-1]) if self.names else 0

    def read(self, parse: Parser[Part], ahead: int) -> Iterator[Part]:
        return sound_first((partial(self.bucket.read, name, parse) for name in self.names), ahead)

    def batches(self) -> Iterator[Batch]:
        return (batch.without(self.deleted) for batch in self.read(layout.read_batch, ahead=4))

    def publish(self, batch: Batch) -> None:
        if kept := batch.without(self.deleted):
            # A clock that is behind must not put this shard before the ones that it corrects.
            self._newest = max(time.time_ns(), self._newest + 1)
            self.bucket.write(shard_name(SHARDS, self._newest), layout.pack(kept))

    def erase_deleted(self) -> Iterator[bool]:
        """Replaces each shard that holds a deleted photo. Yields for every shard whether it did."""

        def erase(name: str) -> bool:
            index = self.bucket.read(name, layout.read_index)
            if self.deleted.isdisjoint(row[0] for row in (*index.features, *index.sources)):
                return False
            kept = self.bucket.read(name, layout.read_batch).without(self.deleted)
            self.bucket.write(heir_of(name), layout.pack(kept))
            self.bucket.remove(name)
            return True

        return sound_first((partial(erase, name) for name in self.names), ahead=4)
