"""An LMDB environment that threads share, whose map grows as needed."""

import os
import resource
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import lmdb
import lmdb.verify

from featurestore import paging
from featurestore.codec import FORMAT_VERSION
from featurestore.disk import DATA_FILE, FAULTS, explained, folder_lock, require_room, store_errors
from featurestore.errors import StoreError, StoreMissing, UnsupportedFormat
from featurestore.tables import Tables, View
from featurestore.writer import Writer

Result = TypeVar("Result")

INDEX_FOLDER = "search"  # made from the records, so compacting removes it
INITIAL_MAP_SIZE = 1 << 30
MAX_READERS = 1024
_MISS_SECONDS = 100e-6  # less than a large value takes from a disk
_PREFETCHES = 256  # needless ones that cost as much as one miss without

# LMDB allows one handle per file and process. Files are told apart by device and inode.
_open_databases: dict[tuple[int, int], "Database"] = {}
_open_lock = threading.Lock()


def connect(folder: Path, create: bool, alone: bool = False, scan: bool = False) -> "Database":
    """The process's handle on `folder`. Each call needs its own `release`.

    `scan` turns read-ahead on, if this call is the one that opens the file.
    """
    with _open_lock, store_errors(folder):
        file = folder / DATA_FILE
        exists = file.exists() and file.stat().st_size > 0  # LMDB starts an empty file afresh
        if not exists and not create:
            raise StoreMissing(f"there is no store in {folder}")
        database = _open_databases.get(_identity(folder)) if exists else None
        if database is None or alone or database.alone:  # the last two fail on the folder's lock
            database = Database(folder, alone, scan)
            _open_databases[database.identity] = database
        database.users += 1
        return database


class Database:
    """Get one from `connect`. With `alone`, nobody else has the store open or can open it."""

    def __init__(self, folder: Path, alone: bool, scan: bool) -> None:
        self.folder = folder
        self.alone = alone
        self.users = 0
        self._faults, self._prefetches_left = 0, _PREFETCHES
        # Resizing the map breaks open transactions, so it takes both locks, in this order.
        # They are separate so that a read never waits for a write to reach the disk.
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as held:
            held.enter_context(folder_lock(folder, alone))
            require_room(folder)
            # With read-ahead, a random read that misses waits for a whole window of other records.
            self._read_ahead = scan or not paging.CAN_PREFETCH
            self._env = lmdb.open(
                str(folder),
                INITIAL_MAP_SIZE,
                mode=0o700,
                readahead=self._read_ahead,
                max_dbs=16,
                max_readers=MAX_READERS,
            )
            held.callback(self._env.close)
            self._descriptor = os.open(folder / DATA_FILE, os.O_RDONLY)
            held.callback(os.close, self._descriptor)
            self._page_size = self._env.stat()["psize"]
            self.identity = _identity(folder)
            self._map_size = self._env.info()["map_size"]
            self._refuse_if_cut()
            self.tables = self._transact(self._open_tables, write=True)
            self._features = self.tables.features
            self._held = held.pop_all()

    def release(self) -> None:
        with _open_lock:
            self.users -= 1
            if not self.users:
                del _open_databases[self.identity]
                with self._write_lock, self._read_lock:
                    self._held.close()

    def record(self, key: bytes) -> bytes | None:
        """`read` for one record of features, with nothing else on the way."""
        try:
            with self._read_lock:  # the transaction ends with its last reference, on this line
                return self._env.begin(self._features).get(key)
        except lmdb.Error:
            return self._transact(lambda txn: txn.get(key, db=self._features), write=False)

    def records(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """Many in one transaction."""
        return self._transact(lambda txn: [*map(txn.get, keys)], False, self._features)

    def large_record(self, key: bytes) -> bytes | None:
        """Prefetching slows a read from memory by half, so it goes on only while reads miss."""
        start = perf_counter()
        if self._prefetches_left > 0:
            self._prefetches_left -= 1
            self.prefetch(self._features, key)
        record = self.record(key)
        if perf_counter() - start > _MISS_SECONDS:  # or it only waited for a core
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
            if faults != self._faults:
                self._faults, self._prefetches_left = faults, _PREFETCHES
        return record

    def prefetch(self, table: "lmdb._Database", key: bytes) -> None:
        """Call it before reading a value that may be large. That read reports any fault."""
        if self._read_ahead:
            return
        with (
            suppress(lmdb.Error, OSError, OverflowError),
            self._read_lock,
            self._env.begin(table, buffers=True) as txn,
        ):
            paging.prefetch(self._descriptor, paging.extent(txn, key, self._page_size))

    def read(self, action: Callable[[View], Result]) -> Result:
        """Runs `action` on a snapshot. The process's other reads wait, so it should be brief."""
        return self._transact(lambda txn: action(View(txn, self.tables)), write=False)

    def write(self, action: Callable[[Writer], Result]) -> Result:
        """Runs `action`, again if the map had to grow, and returns once it is on disk."""

        def change(txn: "lmdb.Transaction[bytes]") -> Result:
            writer = Writer(txn, self.tables)
            result = action(writer)
            writer.finish()
            return result

        return self._transact(change, write=True)

    def structural_problems(self) -> list[str]:
        """What is wrong with LMDB's own pages. Writers wait, as the check needs a still file."""
        check: Callable[[str], list[str]] = lmdb.verify.verify
        return self._transact(lambda _: check(str(self.folder)), write=True)

    def _transact(
        self,
        action: "Callable[[lmdb.Transaction[bytes]], Result]",
        write: bool,
        table: "lmdb._Database | None" = None,
    ) -> Result:
        while True:
            map_size = self._map_size
            try:
                with self._write_lock if write else self._read_lock:
                    if write:  # a killed reader's snapshot would stop the reuse of pages
                        self._env.reader_check()
                    with self._env.begin(table, write=write) as txn:
                        return action(txn)
            except (lmdb.MapFullError, lmdb.MapResizedError):
                self._grow(map_size)
            except FAULTS as error:
                if not (isinstance(error, lmdb.ReadersFullError) and self._env.reader_check()):
                    raise explained(self.folder, error) from error

    def _grow(self, too_small: int) -> None:
        with self._write_lock, self._read_lock, store_errors(self.folder):
            if self._map_size == too_small:  # else another thread has grown it
                # LMDB takes more if another process has outgrown even this.
                self._env.set_mapsize(2 * too_small)
                self._map_size = self._env.info()["map_size"]

    def _refuse_if_cut(self) -> None:
        """Touching a mapped page past the file's end would kill the process."""
        used = (self._env.info()["last_pgno"] + 1) * self._page_size
        # A sound file may also end early, as LMDB skips writing pages that it has freed again.
        if (self.folder / DATA_FILE).stat().st_size < used and self.structural_problems():
            raise StoreError(f"the store in {self.folder} is truncated: restore it or remove it")

    def _open_tables(self, txn: "lmdb.Transaction[bytes]") -> Tables:
        """Checks the format. A refusal aborts the transaction, which leaves the file as it was."""
        is_new = not txn.cursor().first()
        meta = self._env.open_db(b"meta", txn)
        if is_new:
            txn.put(b"format", b"%d" % FORMAT_VERSION, db=meta)
        version = txn.get(b"format", b"", db=meta)
        if version.isdigit() and int(version) > FORMAT_VERSION:
            subject = f"the store in {self.folder}"
            raise UnsupportedFormat.newer(subject, int(version), FORMAT_VERSION)
        if version.isdigit():
            with suppress(lmdb.NotFoundError):
                names = (name.encode() for name in Tables._fields)
                return Tables(*(self._env.open_db(name, txn, create=is_new) for name in names))
        raise UnsupportedFormat(f"{self.folder} holds a database that is not a signqa store")


def _identity(folder: Path) -> tuple[int, int]:
    status = (folder / DATA_FILE).stat()
    return status.st_dev, status.st_ino
