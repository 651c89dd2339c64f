"""The PostgreSQL database that says what is where. All of it can be made again from the objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from featurestore.errors import StoreError, UnsupportedFormat

Connection = psycopg.Connection[tuple[Any, ...]]

FORMAT = 1
_CONNECTIONS = 8  # of one process, at most
_WAIT_SECONDS = 10
# Times that are numbers are Unix nanoseconds, from the objects' names.
_SCHEMA = """
CREATE TABLE signqa_store (url text NOT NULL, format int NOT NULL);
-- Every object that has been applied. `photo` is set for those that a server wrote.
CREATE TABLE objects (name text PRIMARY KEY, photo bytea, discarded bool NOT NULL DEFAULT false);
CREATE INDEX ON objects (photo) WHERE photo IS NOT NULL;
CREATE INDEX ON objects (name) WHERE discarded;
CREATE TABLE records (
    photo bytea, fingerprint bytea, object text, start int8, size int8, checksum bytea,
    role text, time int8, words tsvector, PRIMARY KEY (photo, fingerprint, object)
);
CREATE INDEX ON records USING gin (words) WHERE words IS NOT NULL;
CREATE TABLE sources (location bytea PRIMARY KEY, name bytea, photo bytea, source bytea, time int8);
CREATE INDEX ON sources (name);
CREATE INDEX ON sources (photo);
CREATE TABLE uploads (
    photo bytea PRIMARY KEY, file text, size int8, stored int8, sent int8, renewal text
);
CREATE INDEX ON uploads (sent);
CREATE TABLE deleted (photo bytea PRIMARY KEY, time int8);
-- What the nodes have to drop from their caches.
CREATE TABLE removals (photo bytea, time timestamptz NOT NULL DEFAULT clock_timestamp());
CREATE INDEX ON removals (time);
-- By an id's first byte. A part's row is also the lock on its photos.
CREATE TABLE totals (part int PRIMARY KEY, images int8, upload_bytes int8);
INSERT INTO totals SELECT part, 0, 0 FROM generate_series(0, 255) AS part;
CREATE TABLE chores (name text PRIMARY KEY, started timestamptz);
"""


class Catalog:
    """Thread-safe. It belongs to the store at `url`, and its tables are made on first use."""

    def __init__(self, address: str, url: str) -> None:
        try:
            given = conninfo_to_dict(address)
        except psycopg.Error:  # whose message could quote the password
            raise StoreError("the catalog must be postgresql://USER:PASSWORD@HOST/NAME") from None
        if "@" in str(given.get("host") or "")[1:]:  # the rest of the password
            raise StoreError("write each @ in the catalog's password as %40")
        # A database that vanishes must fail its callers, not hold them for a quarter of an hour.
        limits = {"connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": 1000 * _WAIT_SECONDS}
        options: dict[str, Any] = {**limits, **given, "autocommit": True, "client_encoding": "utf8"}
        with _store_errors(), psycopg.connect(**options) as db:  # a pool would hide the cause
            _prepare(url, db)
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs=options,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_WAIT_SECONDS,
            configure=partial(_prepare, url),  # a database may come back empty
            open=True,
        )

    def rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        """For a statement that may run twice, as it does once the database has restarted."""

        def run() -> list[tuple[Any, ...]]:
            with self._pool.connection() as db:
                cursor = db.execute(query, values)
                return cursor.fetchall() if cursor.description else []

        with _store_errors():
            try:
                return run()
            except psycopg.OperationalError:
                self._pool.check()
                return run()

    def value(self, query: str, *values: object) -> Any:
        """The first row's first column, or None."""
        return found[0][0] if (found := self.rows(query, *values)) else None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with _store_errors(), self._pool.connection() as db, db.transaction():
            yield db

    def is_my_turn(self, chore: str, seconds: float) -> bool:
        """True for one of all the processes that ask, once in every period."""
        claim = """
            INSERT INTO chores VALUES (%s, now()) ON CONFLICT (name) DO UPDATE SET started = now()
            WHERE chores.started <= now() - make_interval(secs => %s) RETURNING true
        """
        return bool(self.value(claim, chore, seconds))

    def close(self) -> None:
        self._pool.close()


def _prepare(url: str, db: Connection) -> None:
    with db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(hashtext('signqa'))")
        if not db.execute("SELECT FROM pg_tables WHERE tablename = 'signqa_store'").rowcount:
            db.execute(_SCHEMA)
            db.execute("INSERT INTO signqa_store VALUES (%s, %s)", (url, FORMAT))
    [(owner, version)] = db.execute("SELECT url, format FROM signqa_store")
    if version > FORMAT:
        raise UnsupportedFormat.newer("the catalog", version, FORMAT)
    if owner != url:
        raise StoreError(f"the catalog belongs to {owner}: give {url} a database of its own")


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0]
        raise StoreError(f"cannot use the catalog: {cause}") from error
