"""One store for all nodes. A write goes to object storage first, and a read asks the catalog."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec.msgpack import decode

from featurestore import codec
from featurestore.batch import Batch
from featurestore.codec import ID_SIZE, Arrays, PackedSource, make_key
from featurestore.errors import DamagedRecord, PhotoDeleted, StoreError, UploadLimit
from featurestore.interface import side_by_side
from featurestore.readings import unpack_reading
from featurestore.records import OCR, Reading, Source
from featurestore.shards import layout
from featurestore.shards.bucket import SHARDS, Bucket, MissingObject, shard_name, time_of
from featurestore.shared.cache import Cache
from featurestore.shared.catalog import Catalog
from featurestore.shared.indexing import Indexer, Vector
from featurestore.store import RENEWAL_SECONDS, Stats
from featurestore.tables import location_key, name_key

RESTORED = "restored"  # the chore of going through all that servers wrote
_NANO = 10**9
_PAGE = 256
_NEWEST = "ORDER BY time DESC, object DESC LIMIT 1"
_PLACE = f"""
    SELECT object, start, size, checksum FROM records
    WHERE photo = %s AND fingerprint = %s {_NEWEST}
"""
# Ranking reads each match, so a word that is on millions of signs has only this many ranked.
RANKED = 10_000
_MATCHES = f"""
    SELECT photo, max(ts_rank(words, %(query)s::tsquery, 33)) AS rank FROM (
        SELECT photo, words FROM records AS own
        WHERE words @@ %(query)s::tsquery AND NOT EXISTS (
            SELECT FROM records WHERE photo = own.photo AND role = own.role AND time > own.time
        ) LIMIT {RANKED}
    ) AS found GROUP BY photo ORDER BY rank DESC, photo LIMIT %(limit)s
"""


def own_folder(part: int) -> str:
    """Where servers write about the photos whose ids start with that byte."""
    return f"photos/{part:02x}"


class SharedStore:
    """A `PhotoStore`. Thread-safe. Opening it takes no longer for a large corpus.

    No cached record is served unless the catalog has it now, so every node sees a commit or a
    delete as soon as it has returned. `on_fill` is called for each record that is downloaded.
    """

    remote = True

    def __init__(
        self,
        url: str,
        catalog: str,
        vector: Vector,
        on_fill: Callable[[], object] = lambda: None,
    ) -> None:
        self.bucket = Bucket(url)
        self.bucket.check()
        self.catalog = Catalog(catalog, self.bucket.url)
        self.indexer = Indexer(self.catalog, vector)
        self.cache: Cache | None = None
        self._on_fill = on_fill

    def record(self, key: bytes) -> bytes | None:
        locate = partial(self.catalog.rows, _PLACE, key[:ID_SIZE], key[ID_SIZE:])
        if not (found := locate()):
            return None
        [(name, start, size, checksum)] = found
        if self.cache and (cached := self.cache.get(key)) and cached.startswith(checksum):
            with suppress(DamagedRecord):
                codec.check_seal(key, cached)
                return cached
        try:
            record = self.bucket.read(name, lambda read, _: read(size), start)
        except MissingObject:  # a delete or a compaction has overtaken the catalog's answer
            self._index_heirs(name)
            if locate() == found:
                raise
            return self.record(key)
        codec.check_seal(key, record)
        self._on_fill()
        if self.cache:
            self.cache.put({key: record})
        return record

    def get(self, image_id: str, fingerprint: str) -> Reading | None:
        record = self.record(key := make_key(image_id, fingerprint))
        return None if record is None else unpack_reading(key, record)

    def get_arrays(self, image_id: str, fingerprint: str) -> Arrays | None:
        record = self.record(key := make_key(image_id, fingerprint))
        return None if record is None else codec.unpack_arrays(key, record)

    def newest(self, image_id: str, role: str = OCR) -> str | None:
        query = f"SELECT fingerprint FROM records WHERE photo = %s AND role = %s {_NEWEST}"
        found: bytes | None = self.catalog.value(query, make_key(image_id), role)
        return found.hex() if found else None

    def sources_of(self, image_id: str) -> list[Source]:
        rows = self.catalog.rows("SELECT source FROM sources WHERE photo = %s", make_key(image_id))
        sources = [codec.unpack_source(decode(row[0], type=PackedSource))[1] for row in rows]
        return sorted(sources, key=lambda source: (source.name, source.location))

    def named(self, name: str) -> list[str]:
        for column, key in ("name", name_key(name)), ("location", location_key(name)):
            query = f"SELECT DISTINCT photo FROM sources WHERE {column} = %s ORDER BY photo"
            if rows := self.catalog.rows(query, key):
                return [photo.hex() for (photo,) in rows]
        return []

    def upload_time(self, image_id: str) -> float | None:
        sent = self.catalog.value("SELECT sent FROM uploads WHERE photo = %s", make_key(image_id))
        return None if sent is None else sent / _NANO

    def kept_photo(self, image_id: str) -> bytes | None:
        name = self.catalog.value("SELECT file FROM uploads WHERE photo = %s", make_key(image_id))
        return self.bucket.read(name, layout.read_batch).uploads[0].data if name else None

    def holds(self, image_id: str) -> bool:
        query = "SELECT true FROM records WHERE photo = %s LIMIT 1"
        return bool(self.catalog.value(query, make_key(image_id)) or self.sources_of(image_id))

    def matches(self, query: str, limit: int) -> list[tuple[str, float]]:
        """The best ids for the text of a tsquery, each with a rank from 0 to 1."""
        with self.catalog.transaction() as db:
            # Hoping to meet its limit early, the planner would scan every row for a rare word.
            db.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
            db.execute("SET LOCAL jit = off; SET LOCAL statement_timeout = '30s'")
            rows = db.execute(_MATCHES, {"query": query, "limit": limit}, prepare=False)
            return [(photo.hex(), rank) for photo, rank in rows]

    def stats(self) -> Stats:
        """Only the photos, the uploads' bytes, and as `bytes` the size of this node's cache."""
        [(images, uploaded)] = self.catalog.rows(
            "SELECT sum(images), sum(upload_bytes) FROM totals"
        )
        cached = self.cache.bytes_used if self.cache else 0
        return Stats(images=int(images), upload_bytes=int(uploaded), bytes=cached)

    def commit(
        self, batch: Batch, *, existing_only: bool = False, upload_limit: int | None = None
    ) -> None:
        """Photo by photo. Only an upload adds a photo, since a corpus comes as shards.

        An upload that was received before the photo's last delete raises `PhotoDeleted`.
        """

        def publish(image_id: str) -> None:
            records = [record for record in batch.records if record.image_id == image_id]
            uploads = [upload for upload in batch.uploads if upload.image_id == image_id]
            if not (uploads or self.holds(image_id)):  # such as a photo sent with store=false
                return
            self._publish(image_id, Batch(records, [], uploads), upload_limit)
            # Otherwise the photo may be gone, and only a sweep would drop the records again.
            if self.cache and uploads:
                self.cache.put({make_key(image_id, x.fingerprint): x.data for x in records})

        if len(ids := {record.image_id for record in batch.records}) == 1:
            publish(*ids)  # its caller may be one of the threads of `side_by_side`
        else:
            side_by_side(self, publish, ids)

    def renew(self, image_id: str) -> None:
        last, now = self.upload_time(image_id), time.time()
        if last is not None and now - last > RENEWAL_SECONDS:
            batch = Batch()
            batch.add_upload(image_id, b"", now)
            self._publish(image_id, batch)

    def delete(self, *image_ids: str) -> bool:
        held = list(filter(self.holds, image_ids))
        # A catalog that is still being filled cannot tell which photos there are.
        for image_id in held if self.is_restored() else image_ids:
            self.indexer.add_tombstone(self.bucket.bury(image_id, time.time_ns()), image_id)
            with suppress(StoreError):  # it is deleted, and the upkeep tries again
                self._erase("photo = %s", make_key(image_id))
        return bool(held)

    def expire(self, before: float) -> int:
        if not self.is_restored():  # an upload's renewal may be yet to come
            return 0
        count, limit = 0, int(before * _NANO)
        due = f"SELECT photo FROM uploads WHERE sent < %s ORDER BY sent LIMIT {_PAGE}"
        while rows := self.catalog.rows(due, limit):
            count += self.indexer.expire([photo for (photo,) in rows], limit)
        self.erase_discarded()
        return count

    def is_restored(self) -> bool:
        """Whether the catalog has once been given every object that servers wrote."""
        return bool(self.catalog.value("SELECT true FROM chores WHERE name = %s", RESTORED))

    def erase_discarded(self) -> None:
        """Removes the objects that no longer count."""
        self._erase("true")

    def close(self) -> None:
        self.catalog.close()
        if self.cache:
            self.cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _index_heirs(self, lost: str) -> None:
        for name in self.bucket.shards() if lost.startswith(SHARDS) else ():
            if name > lost and time_of(name) == time_of(lost):
                self.indexer.add_shard(name, *self.bucket.read(name, layout.read_whole))

    def _publish(self, image_id: str, batch: Batch, upload_limit: int | None = None) -> None:
        when = batch.uploads[0].time if batch.uploads else time.time()
        name = shard_name(own_folder(make_key(image_id)[0]), int(when * _NANO))
        self.bucket.write(name, data := layout.pack(batch))
        try:
            self.indexer.add_own(name, data, batch, upload_limit)
        except (PhotoDeleted, UploadLimit):
            self.indexer.refuse(name)
            self._erase("name = %s", name)
            raise

    def _erase(self, condition: str, *values: object) -> None:
        query = f"SELECT name FROM objects WHERE discarded AND {condition} LIMIT {_PAGE}"
        while names := [name for (name,) in self.catalog.rows(query, *values)]:
            for name in names:
                self.bucket.remove(name)
            self.catalog.rows("DELETE FROM objects WHERE name = ANY(%s)", names)
