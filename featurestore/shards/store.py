"""The part of `FeatureStore` that a precompute job needs, on shards."""

import sqlite3
import threading
import time
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, Self

from featurestore.batch import Batch
from featurestore.codec import text_bytes
from featurestore.errors import StoreError
from featurestore.records import Source
from featurestore.shards import layout
from featurestore.shards.folder import ShardFolder
from featurestore.store import Lacking

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE features (id, fingerprint, PRIMARY KEY (id, fingerprint)) WITHOUT ROWID;
CREATE TABLE sources (id, name, location PRIMARY KEY, stamp) WITHOUT ROWID;
CREATE INDEX sources_by_id ON sources (id);
"""
_PAGE = 1024


class ShardStore:
    """Thread-safe. It knows the shards that were there on opening, and those that it commits."""

    def __init__(self, url: str, create: bool = True) -> None:
        self._folder = ShardFolder(url, create)
        self._lock = threading.Lock()
        # A nameless database spills to a file that goes with the process, however that ends.
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.executescript(_SCHEMA)
        for index in self._folder.read(layout.read_index, ahead=32):
            self._remember(index)

    def commit(self, batch: Batch, *, existing_only: bool = False) -> None:
        """Publishes a shard. Tombstones outrank it, so `existing_only` changes nothing."""
        self._folder.publish(batch)
        self._remember(layout.Index.of(batch))

    def sources_at(self, locations: Iterable[str]) -> list[tuple[str, Source] | None]:
        return [next(iter(self._sources("location", place)), None) for place in locations]

    def missing(self, image_id: str, fingerprints: frozenset[str]) -> frozenset[str]:
        """A deleted photo lacks none, so that no job reads it again."""
        if image_id in self._folder.deleted:
            return frozenset()
        rows = self._select("SELECT fingerprint FROM features WHERE id = ?", image_id)
        return fingerprints.difference(row[0] for row in rows)

    def named(self, name: str) -> list[str]:
        """As `FeatureStore.named`."""
        with self._lock:  # not on opening, as a job never asks
            self._index.execute("CREATE INDEX IF NOT EXISTS sources_by_name ON sources (name)")
        for column, value in ("name", unicodedata.normalize("NFC", name)), ("location", name):
            if ids := {own for own, _ in self._sources(column, value)} - self._folder.deleted:
                return sorted(ids)
        return []

    def holds(self, image_id: str) -> bool:
        """Always, for all that the shards can tell: a server's uploads are not in them."""
        return True

    def delete(self, *image_ids: str) -> bool:
        """Writes tombstones, which every later reader of the shards obeys."""
        for image_id in image_ids:
            self._folder.bucket.bury(image_id, time.time_ns())
        return bool(image_ids)

    def lacking(self, fingerprints: frozenset[str]) -> Iterator[Lacking]:
        query = f"SELECT DISTINCT id FROM features WHERE id > ? ORDER BY id LIMIT {_PAGE}"
        page = [""]
        while page := [row[0] for row in self._select(query, page[-1])]:
            for image_id in page:
                if missing := self.missing(image_id, fingerprints):
                    sources = tuple(source for _, source in self._sources("id", image_id))
                    yield Lacking(image_id, missing, False, sources)

    def kept_photo(self, image_id: str) -> None:
        """Shards hold no uploads."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._index.close()

    def _sources(self, column: str, value: str) -> list[tuple[str, Source]]:
        rows = self._select(f"SELECT * FROM sources WHERE {column} = ?", value)
        return [(image_id, Source(*fields)) for image_id, *fields in rows]

    def _select(self, query: str, value: str) -> list[list[str]]:
        with self._lock:
            rows = self._index.execute(query, _encoded([value])).fetchall()
        return [[field.decode(errors="surrogatepass") for field in row] for row in rows]

    def _remember(self, index: layout.Index) -> None:
        try:
            with self._lock, self._index:
                insert = self._index.executemany
                insert("REPLACE INTO features VALUES (?, ?)", map(_encoded, index.features))
                insert("REPLACE INTO sources VALUES (?, ?, ?, ?)", map(_encoded, index.sources))
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot index the shards in the temporary folder: {error}") from error


def _encoded(row: list[str]) -> list[Any]:
    """As bytes, since a file's name need not be UTF-8."""
    return list(map(text_bytes, row))
