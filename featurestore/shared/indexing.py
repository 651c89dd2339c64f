"""Applies objects to the catalog: as they are written, or later, in the same way."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from msgspec.msgpack import encode

from featurestore import codec
from featurestore.batch import Batch
from featurestore.codec import make_key
from featurestore.errors import PhotoDeleted
from featurestore.readings import unpack_columns
from featurestore.records import OCR
from featurestore.shards.bucket import SHARDS, time_of
from featurestore.shared.catalog import Catalog, Connection
from featurestore.tables import location_key, name_key
from featurestore.writer import check_upload_limit

Vector = Callable[[Sequence[str]], str]  # a photo's lines as the text of a tsvector

_COUNT = """
    UPDATE totals
    SET images = images + %(sign)s * found, upload_bytes = upload_bytes + %(sign)s * size
    FROM (
        SELECT get_byte(id, 0) AS own, coalesce(sum(size), 0) AS size,
            count(*) FILTER (WHERE EXISTS (SELECT FROM records WHERE photo = id)) AS found
        FROM unnest(%(photos)s::bytea[]) AS id LEFT JOIN uploads ON photo = id GROUP BY own
    ) AS counted WHERE part = own
"""
_ADD_SOURCES = """
    INSERT INTO sources
    SELECT *, %s FROM unnest(%s::bytea[], %s::bytea[], %s::bytea[], %s::bytea[])
    ON CONFLICT (location) DO UPDATE SET
        name = excluded.name, photo = excluded.photo, source = excluded.source, time = excluded.time
    WHERE excluded.time >= sources.time
"""
_DROP_REPLACED = """
    DELETE FROM records AS older USING records AS heir
    WHERE heir.photo = ANY(%s) AND heir.object = %s AND older.object < heir.object
        AND (older.photo, older.fingerprint, older.time) = (heir.photo, heir.fingerprint, heir.time)
"""
_ADD_UPLOAD = """
    INSERT INTO uploads VALUES (%(photo)s, %(name)s, %(size)s, %(time)s, %(time)s)
    ON CONFLICT (photo) DO UPDATE SET
        size = uploads.size + excluded.size, sent = greatest(uploads.sent, excluded.sent)
"""


class Indexer:
    """Each method is one transaction, and an object that has been applied changes nothing."""

    def __init__(self, catalog: Catalog, vector: Vector) -> None:
        self._catalog, self._vector = catalog, vector

    def add_shard(self, name: str, data: bytes, batch: Batch) -> None:
        """A corpus's shard. It never brings back a deleted photo, however new it is."""
        ids = {record.image_id for record in batch.records} | {own for own, _ in batch.sources}
        photos, rows = list(map(make_key, ids)), self._rows(name, data, batch)
        with self._changing(photos) as db:
            if not _claim(db, name):
                return
            found = db.execute("SELECT photo FROM deleted WHERE photo = ANY(%s)", [photos])
            gone = {photo for (photo,) in found}
            _copy(db, [row for row in rows if row[0] not in gone])
            _drop_replaced(db, name, photos)
            sources = {}
            for image_id, source in batch.without({photo.hex() for photo in gone}).sources:
                key, packed = location_key(source.location), codec.pack_source(image_id, source)
                sources[key] = key, name_key(source.name), make_key(image_id), encode(packed)
            if sources:
                columns = map(list, zip(*sources.values(), strict=True))
                db.execute(_ADD_SOURCES, [time_of(name), *columns])

    def add_own(self, name: str, data: bytes, batch: Batch, limit: int | None = None) -> None:
        """What a server wrote about one photo: an upload, more features, or a renewal.

        Only an upload can add a photo. One that cannot be taken raises, and is left unapplied.
        """
        photo = make_key((batch.records or batch.uploads)[0].image_id)
        rows, time = self._rows(name, data, batch), time_of(name)
        has_file = any(upload.data for upload in batch.uploads)
        with self._changing([photo]) as db:
            late = _exists(db, "deleted WHERE photo = %s AND time >= %s", photo, time)
            if late and has_file:
                raise PhotoDeleted("the photo was deleted while this upload was under way")
            if not _claim(db, name, photo):
                return
            if has_file:
                [(used,)] = db.execute("SELECT sum(upload_bytes) FROM totals")
                check_upload_limit(used + batch.nbytes, limit)
                values = {"photo": photo, "name": name, "size": batch.nbytes, "time": time}
                db.execute(_ADD_UPLOAD, values)
                _copy(db, rows)
            elif late or not _exists(db, "records WHERE photo = %s", photo):
                _discard(db, name)
            elif rows:
                _copy(db, rows)
            else:
                _renew(db, photo, name)

    def refuse(self, name: str) -> None:
        """Discards an object that `add_own` did not take, unless another process has taken it."""
        self._catalog.rows(
            "INSERT INTO objects VALUES (%s, NULL, true) ON CONFLICT DO NOTHING", name
        )

    def add_tombstone(self, name: str, image_id: str) -> None:
        photo, time = make_key(image_id), time_of(name)
        with self._changing([photo]) as db:
            if not _claim(db, name):
                return
            db.execute(
                """INSERT INTO deleted VALUES (%s, %s) ON CONFLICT (photo)
                DO UPDATE SET time = greatest(deleted.time, excluded.time)""",
                (photo, time),
            )
            db.execute("DELETE FROM sources WHERE photo = %s", [photo])
            in_shards = "DELETE FROM records WHERE photo = %s AND starts_with(object, %s)"
            db.execute(in_shards, (photo, SHARDS))
            # A tombstone may be found late, after the photo has been uploaded anew.
            if not _exists(db, "uploads WHERE photo = %s AND stored > %s", photo, time):
                db.execute("DELETE FROM records WHERE photo = %s", [photo])
                _remove_own(db, [photo])

    def expire(self, photos: list[bytes], before: int) -> int:
        """Removes what servers wrote about those not sent since. A corpus keeps its own records."""
        with self._changing(photos) as db:
            due = "SELECT photo FROM uploads WHERE photo = ANY(%s) AND sent < %s"
            photos = [photo for (photo,) in db.execute(due, (photos, before))]
            _remove_own(db, photos)
        return len(photos)

    @contextmanager
    def _changing(self, photos: Collection[bytes]) -> Iterator[Connection]:
        """Locks the photos, and keeps the totals in step with whatever is done to them."""
        with self._catalog.transaction() as db:
            lock = "SELECT FROM totals WHERE part = ANY(%s) ORDER BY part FOR UPDATE"
            db.execute(lock, [list({photo[0] for photo in photos})])
            db.execute(_COUNT, {"sign": -1, "photos": photos})
            yield db
            db.execute(_COUNT, {"sign": 1, "photos": photos})

    def _rows(self, name: str, data: bytes, batch: Batch) -> list[tuple[object, ...]]:
        rows: dict[bytes, tuple[object, ...]] = {}
        start, time = 0, time_of(name)
        for image_id, fingerprint, role, record in batch.records:
            key, start = make_key(image_id, fingerprint), data.index(record, start)
            words = self._vector(unpack_columns(key, record).texts) if role == OCR else None
            place = name, start, len(record), record[: codec.CHECKSUM_SIZE]
            rows[key] = make_key(image_id), bytes.fromhex(fingerprint), *place, role, time, words
        return list(rows.values())


def _exists(db: Connection, rows: str, *values: object) -> bool:
    return db.execute(f"SELECT EXISTS (SELECT FROM {rows})", values).fetchone() == (True,)


def _claim(db: Connection, name: str, photo: bytes | None = None) -> bool:
    query = "INSERT INTO objects VALUES (%s, %s) ON CONFLICT DO NOTHING"
    return bool(db.execute(query, (name, photo)).rowcount)


def _copy(db: Connection, rows: list[tuple[object, ...]]) -> None:
    with db.cursor().copy("COPY records FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _drop_replaced(db: Connection, name: str, photos: list[bytes]) -> None:
    """A compaction gives a shard's heir the same time and a later name.

    Two jobs' shards may share a time too, so only a record that this shard repeats is dropped.
    """
    if _exists(db, "objects WHERE name > %s AND name < %s", name.rpartition("-")[0], name):
        db.execute(_DROP_REPLACED, (photos, name))


def _discard(db: Connection, name: str | None) -> None:
    db.execute("UPDATE objects SET discarded = true WHERE name = %s", [name])


def _renew(db: Connection, photo: bytes, name: str) -> None:
    older = "SELECT renewal FROM uploads WHERE photo = %s AND sent < %s"
    if found := db.execute(older, (photo, time := time_of(name))).fetchone():
        update = "UPDATE uploads SET sent = %s, renewal = %s WHERE photo = %s"
        db.execute(update, (time, name, photo))
    _discard(db, found[0] if found else name)


def _remove_own(db: Connection, photos: list[bytes]) -> None:
    for statement in (
        """DELETE FROM records USING objects WHERE objects.photo = ANY(%s)
        AND records.photo = objects.photo AND object = name""",
        "UPDATE objects SET discarded = true WHERE photo = ANY(%s)",
        "DELETE FROM uploads WHERE photo = ANY(%s)",
        "INSERT INTO removals SELECT unnest(%s::bytea[])",
    ):
        db.execute(statement, [photos])
