"""An LMDB environment that threads share, whose map grows as needed."""

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

import lmdb
import lmdb.verify

from featurestore.codec import FORMAT_VERSION
from featurestore.errors import StoreError, StoreFull, StoreMissing, UnsupportedFormat

Result = TypeVar("Result")

DATA_FILE = "data.mdb"
INITIAL_MAP_SIZE = 1 << 30
_SCAN_PAGE = 1024

# LMDB allows one handle per file and process. Files are told apart by device and inode.
_open_databases: dict[tuple[int, int], "Database"] = {}
_open_lock = threading.Lock()


def connect(folder: Path, create: bool) -> "Database":
    """The process's handle on `folder`. Each call needs its own `release`."""
    with _open_lock, _store_errors(folder):
        file = folder / DATA_FILE
        exists = file.exists() and file.stat().st_size > 0  # LMDB starts an empty file afresh
        if not exists and not create:
            raise StoreMissing(f"there is no store in {folder}")
        database = _open_databases.get(_identity(folder)) if exists else None
        if database is None:
            database = Database(folder)
            _open_databases[database.identity] = database
        database.users += 1
        return database


class Database:
    """Get one from `connect`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.users = 0
        # Resizing the map breaks open transactions, so it takes both locks, in this order.
        # They are separate so that a read never waits for a write to reach the disk.
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._env = lmdb.open(
            str(folder), INITIAL_MAP_SIZE, mode=0o700, max_dbs=16, readahead=False
        )
        try:
            self.identity = _identity(folder)
            self._map_size = self._env.info()["map_size"]
            self._env.reader_check()  # frees the slots of killed processes
            self._refuse_if_cut()
            self.readings = self.write(self._open_tables)
        except BaseException:
            self._env.close()
            raise

    def release(self) -> None:
        with _open_lock:
            self.users -= 1
            if not self.users:
                del _open_databases[self.identity]
                with self._write_lock, self._read_lock:
                    self._env.close()

    def read(self, action: "Callable[[lmdb.Transaction[bytes]], Result]") -> Result:
        """Runs a brief `action` on a snapshot."""
        return self._transact(action, write=False)

    def write(self, action: "Callable[[lmdb.Transaction[bytes]], Result]") -> Result:
        """Runs `action`, again if the map had to grow, and returns once it is on disk."""
        return self._transact(action, write=True)

    def scan(self, table: "lmdb._Database") -> Iterator[tuple[bytes, bytes]]:
        """Every record in key order, a page at a time: a long reader would stop page reuse."""
        start = b""

        def next_page(txn: "lmdb.Transaction[bytes]") -> list[tuple[bytes, bytes]]:
            cursor = txn.cursor(table)
            return list(islice(cursor, _SCAN_PAGE)) if cursor.set_range(start) else []

        while page := self.read(next_page):
            yield from page
            start = page[-1][0] + b"\0"

    def structural_problems(self) -> list[str]:
        """What is wrong with LMDB's own pages. Writers wait, as the check needs a still file."""
        problems: list[str] = self.write(lambda _: lmdb.verify.verify(str(self.folder)))  # type: ignore[no-untyped-call]
        return problems

    def _transact(
        self, action: "Callable[[lmdb.Transaction[bytes]], Result]", write: bool
    ) -> Result:
        lock = self._write_lock if write else self._read_lock
        with _store_errors(self.folder):
            while True:
                map_size = self._map_size
                try:
                    with lock, self._env.begin(write=write) as txn:
                        return action(txn)
                except (lmdb.MapFullError, lmdb.MapResizedError):
                    self._grow(map_size)

    def _grow(self, too_small: int) -> None:
        with self._write_lock, self._read_lock:
            if self._map_size == too_small:  # else another thread has grown it
                # LMDB takes more if another process has outgrown even this.
                self._env.set_mapsize(2 * too_small)
                self._map_size = self._env.info()["map_size"]

    def _refuse_if_cut(self) -> None:
        """Touching a mapped page past the file's end would kill the process."""
        used = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
        # A sound file may also end early, as LMDB skips writing pages that it has freed again.
        if (self.folder / DATA_FILE).stat().st_size < used and self.structural_problems():
            raise StoreError(f"the store in {self.folder} is truncated: restore it or remove it")

    def _open_tables(self, txn: "lmdb.Transaction[bytes]") -> "lmdb._Database":
        """Checks the format. A refusal aborts the transaction, which leaves the file as it was."""
        is_new = not txn.cursor().first()
        meta = self._env.open_db(b"meta", txn)
        if is_new:
            txn.put(b"format", b"%d" % FORMAT_VERSION, db=meta)
        version = txn.get(b"format", b"", db=meta)
        if not version.isdigit():
            raise UnsupportedFormat(f"{self.folder} holds a database that is not a signqa store")
        if int(version) != FORMAT_VERSION:
            raise UnsupportedFormat(
                f"the store in {self.folder} has format {int(version)}, and this version reads"
                f" format {FORMAT_VERSION}: upgrade signqa"
            )
        return self._env.open_db(b"readings", txn)


def _identity(folder: Path) -> tuple[int, int]:
    status = (folder / DATA_FILE).stat()
    return status.st_dev, status.st_ino


@contextmanager
def _store_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (lmdb.Error, lmdb.verify.VerifyError, OSError) as error:
        no_room = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        kind = StoreFull if no_room else StoreError
        raise kind(f"cannot use the store in {folder}: {error}") from error
