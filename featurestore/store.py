"""Readings by photo and model."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

import lmdb

from featurestore.codec import FORMAT_VERSION, make_key, pack_reading, split_key, unpack_reading
from featurestore.database import DATA_FILE, Database, connect
from featurestore.errors import DamagedRecord, StoreError
from featurestore.records import Reading


@dataclass(frozen=True)
class Stats:
    """`models` has the number of photos for each reader's fingerprint."""

    images: int
    models: dict[str, int]
    bytes: int
    format: int = FORMAT_VERSION


class FeatureStore:
    """Safe across threads and processes. Ids and fingerprints are hex. Open it after forking."""

    def __init__(self, path: str | os.PathLike[str], create: bool = True) -> None:
        self.path = Path(path).absolute()
        self._handle: Database | None = connect(self.path, create)

    def get(self, image_id: str, fingerprint: str) -> Reading | None:
        """What that model read in that photo, if stored. May raise `DamagedRecord`."""
        key, database = make_key(image_id, fingerprint), self._database
        record = database.read(lambda txn: txn.get(key, db=database.readings))
        return None if record is None else unpack_reading(key, record)

    def put(self, readings: Mapping[str, Reading], fingerprint: str) -> None:
        """Stores readings by image id: all or none, and on disk by the time it returns."""
        keyed = {make_key(image_id, fingerprint): item for image_id, item in readings.items()}
        records = [(key, pack_reading(key, reading)) for key, reading in keyed.items()]
        database = self._database
        if records:
            database.write(lambda txn: txn.cursor(database.readings).putmulti(records))

    def delete(self, image_id: str) -> bool:
        """Removes every model's reading of a photo, and tells whether there was any."""
        prefix, database = make_key(image_id), self._database

        def remove(txn: "lmdb.Transaction[bytes]") -> bool:
            cursor, found = txn.cursor(database.readings), False
            while cursor.set_range(prefix) and cursor.key().startswith(prefix):
                found = cursor.delete()
            return found

        return database.write(remove)

    def stats(self) -> Stats:
        keys = (split_key(key) for key, _ in self._database.scan(self._database.readings))
        images, models = 0, Counter[str]()
        for _, of_one_photo in groupby(keys, lambda key: key[0]):
            images += 1
            models.update(fingerprint for _, fingerprint in of_one_photo)
        return Stats(images, dict(models), (self.path / DATA_FILE).stat().st_size)

    def verify(self) -> Iterator[str]:
        """A line for each fault in the file's structure or, if that is sound, in its records."""
        if problems := self._database.structural_problems():
            yield from problems
            return
        for key, record in self._database.scan(self._database.readings):
            try:
                unpack_reading(key, record)
            except DamagedRecord as error:
                yield str(error)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            handle.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _database(self) -> Database:
        if self._handle is None:
            raise StoreError(f"the store in {self.path} is closed")
        return self._handle
