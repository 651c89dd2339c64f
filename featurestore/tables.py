"""The store's tables, and reading them within one transaction."""

import struct
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import lmdb
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_digest

from featurestore import codec
from featurestore.codec import ID_SIZE, PackedSource
from featurestore.errors import DamagedRecord
from featurestore.records import Source

TOTALS = b"totals"
SEQUENCE = struct.Struct(">Q")  # big-endian, so that keys sort as numbers
TIME = struct.Struct(">d")  # so do positive doubles


class Tables(NamedTuple):
    """`docs/store.md` gives each one's keys and values."""

    meta: "lmdb._Database"
    features: "lmdb._Database"
    sources: "lmdb._Database"
    by_name: "lmdb._Database"
    by_photo: "lmdb._Database"
    uploads: "lmdb._Database"
    files: "lmdb._Database"
    by_time: "lmdb._Database"
    changes: "lmdb._Database"


@dataclass
class Totals:
    """`models` counts photos by fingerprint. `roles` is in the order the store met the models."""

    images: int = 0
    upload_bytes: int = 0
    models: dict[str, int] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)


class UploadEntry(NamedTuple):
    time: float
    size: int
    temporary: bool


_TOTALS, _SOURCE, _UPLOAD = Decoder(Totals), Decoder(PackedSource), Decoder(UploadEntry)


def location_key(location: str) -> bytes:
    """Hashed, as LMDB's keys end at 511 bytes."""
    return xxh3_128_digest(codec.text_bytes(location))


def name_key(name: str) -> bytes:
    """macOS and Linux keep the same Vietnamese name in different Unicode forms."""
    return location_key(unicodedata.normalize("NFC", name))


class View:
    """Valid while its transaction is. A `photo` is the bytes of an image id."""

    def __init__(self, txn: "lmdb.Transaction[bytes]", tables: Tables) -> None:
        self.txn = txn
        self.tables = tables

    def totals(self) -> Totals:
        value = self.txn.get(TOTALS, db=self.tables.meta)
        return Totals() if value is None else codec.unpack(TOTALS, value, _TOTALS)

    def count(self, table: "lmdb._Database") -> int:
        return self.txn.stat(table)["entries"]

    def keys(self, table: "lmdb._Database", start: bytes = b"") -> Iterator[bytes]:
        """From `start` on. Of a large value, only the first page is touched."""
        cursor = self.txn.cursor(table)
        return cursor.iternext(values=False) if cursor.set_range(start) else iter(())

    def suffixes(self, table: "lmdb._Database", prefix: bytes) -> list[bytes]:
        """What follows `prefix` in the keys that start with it."""
        found = []
        for key in self.keys(table, prefix):
            if not key.startswith(prefix):
                break
            found.append(key[len(prefix) :])
        return found

    def fingerprints(self, photo: bytes) -> set[str]:
        return {suffix.hex() for suffix in self.suffixes(self.tables.features, photo)}

    def photos(self, start: bytes = b"") -> Iterator[tuple[bytes, set[str]]]:
        """Each photo with its fingerprints."""
        photo, models = b"", set[str]()
        for key in self.keys(self.tables.features, start):
            if key[:ID_SIZE] != photo:
                if models:
                    yield photo, models
                photo, models = key[:ID_SIZE], set()
            models.add(key[ID_SIZE:].hex())
        if models:
            yield photo, models

    def source(self, key: bytes) -> tuple[str, Source] | None:
        """The image id and source under a `location_key`. May raise `DamagedRecord`."""
        value = self.txn.get(key, db=self.tables.sources)
        return None if value is None else codec.unpack_source(codec.unpack(key, value, _SOURCE))

    def sound_source(self, key: bytes) -> tuple[str, Source] | None:
        """A damaged source counts as none, so that the next job writes it anew."""
        try:
            return self.source(key)
        except DamagedRecord:
            return None

    def named(self, name: str) -> set[str]:
        prefix = name_key(name)
        found = filter(None, map(self.sound_source, self.suffixes(self.tables.by_name, prefix)))
        if ids := {image_id for image_id, source in found if name_key(source.name) == prefix}:
            return ids
        return {located[0]} if (located := self.sound_source(location_key(name))) else set()

    def sources_of(self, photo: bytes) -> list[Source]:
        found = map(self.sound_source, self.suffixes(self.tables.by_photo, photo))
        sources = [item[1] for item in found if item and item[0] == photo.hex()]
        return sorted(sources, key=lambda source: (source.name, source.location))

    def upload(self, photo: bytes) -> UploadEntry | None:
        value = self.txn.get(photo, db=self.tables.uploads)
        return None if value is None else codec.unpack(photo, value, _UPLOAD)

    def kept_file(self, photo: bytes) -> bytes | None:
        value = self.txn.get(photo, db=self.tables.files)
        return None if value is None else bytes(codec.unseal(photo, value))
