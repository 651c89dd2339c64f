"""A node's LMDB of the records that it has used. Whatever goes wrong with it is only a miss."""

import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import lmdb

from featurestore.database import MAX_READERS
from featurestore.disk import DATA_FILE, LOCK_FILE, require_room, store_errors

# The rest is for the pages that a transaction copies, and for gaps between large values.
_FILL = 0.7
_SWEPT, _TIME = b"\0", struct.Struct("d")  # its key sorts before those of all records


class Cache:
    """Thread-safe, and shared by a node's processes. Its file never outgrows `size` bytes.

    Keys are hashes, so dropping those that follow a new one is random eviction, which needs no
    write for a read.
    """

    def __init__(self, folder: Path, size: int) -> None:
        self._size, self._file = size, folder / DATA_FILE
        with store_errors(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            require_room(folder)
            if self._file.exists() and self._file.stat().st_size > size:  # the bound was lowered
                for name in (DATA_FILE, LOCK_FILE):
                    (folder / name).unlink(missing_ok=True)
            self._env = lmdb.open(
                str(folder),
                size,
                mode=0o700,
                metasync=False,
                readahead=False,
                max_readers=MAX_READERS,
            )

    @property
    def bytes_used(self) -> int:
        return (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]

    def get(self, key: bytes) -> bytes | None:
        with suppress(lmdb.Error), self._env.begin() as txn:
            return txn.get(key)
        return None

    def put(self, records: Mapping[bytes, bytes]) -> None:
        for key, record in records.items():
            if len(record) > self._size // 16:
                continue
            with suppress(lmdb.Error):
                try:
                    with self._env.begin(write=True) as txn:
                        self._evict(txn, key, _FILL * self._size - len(record))
                        txn.put(key, record)
                except lmdb.MapFullError:  # no gap is large enough, or a killed reader pins pages
                    self._env.reader_check()
                    with self._env.begin(write=True) as txn:
                        self._evict(txn, key, self._held(txn) - 2 * len(record))

    @property
    def swept(self) -> float:
        """The time of the last `sweep`, or 0."""
        return float(_TIME.unpack(found)[0]) if (found := self.get(_SWEPT)) else 0

    def sweep(self, photos: Iterable[bytes], time: float) -> None:
        """Drops all records of these photos. An empty id stands for every photo."""
        with store_errors(self._file.parent):
            for photo in photos:  # each alone, since a full map has room for few changes at once
                with self._env.begin(write=True) as txn:
                    cursor = txn.cursor()
                    if not photo:
                        txn.drop(self._env.open_db(txn=txn), delete=False)
                    while cursor.set_range(photo or _SWEPT) and cursor.key().startswith(photo):
                        cursor.delete()
            with self._env.begin(write=True) as txn:
                txn.put(_SWEPT, _TIME.pack(time))

    def close(self) -> None:
        self._env.close()

    def _evict(self, txn: "lmdb.Transaction[bytes]", near: bytes, room: float) -> None:
        cursor = txn.cursor()
        while self._held(txn) > room and (cursor.set_range(near) or cursor.set_range(b"\0\0")):
            cursor.delete()

    @staticmethod
    def _held(txn: "lmdb.Transaction[bytes]") -> int:
        stat = txn.stat()
        return stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"])
