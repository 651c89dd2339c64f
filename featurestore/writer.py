"""Changes within one transaction. Each keeps the indexes, totals and change log in step."""

import os
from collections.abc import Iterable, Mapping

import lmdb

from featurestore import codec
from featurestore.batch import Batch, KeptUpload, Record
from featurestore.codec import make_key
from featurestore.errors import UploadLimit
from featurestore.records import OCR, Source
from featurestore.tables import (
    SEQUENCE,
    TIME,
    TOTALS,
    Tables,
    UploadEntry,
    View,
    location_key,
    name_key,
)

# A follower that is more commits behind than this starts afresh.
LOGGED_COMMITS = 1 << 18
NONCE_SIZE = 8


def check_upload_limit(used: int, limit: int | None) -> None:
    if limit is not None and used > limit:
        raise UploadLimit(f"the store's limit of {limit} bytes for uploads is reached")


class Writer(View):
    """Call `finish` last."""

    def __init__(self, txn: "lmdb.Transaction[bytes]", tables: Tables) -> None:
        super().__init__(txn, tables)
        self._totals = self.totals()
        self._changed_text: set[bytes] = set()

    def add(self, batch: Batch, existing_only: bool, upload_limit: int | None) -> None:
        uploaded = {upload.image_id for upload in batch.uploads}
        # An upload must not make a photo expire that the store held for good.
        held = {image_id for image_id in uploaded if self._is_permanent(make_key(image_id))}
        for record in batch.records:
            self._put_record(record, existing_only)
        before = self._totals.upload_bytes
        for upload in batch.uploads:
            self._put_upload(upload, upload.temporary and upload.image_id not in held)
        if self._totals.upload_bytes > before:
            check_upload_limit(self._totals.upload_bytes, upload_limit)
        for image_id, source in batch.sources:
            self._put_source(image_id, source)
        permanent = {image_id for image_id, _ in batch.sources}
        if not existing_only:
            permanent |= {record.image_id for record in batch.records} - uploaded
        self._make_permanent(map(make_key, permanent))

    def introduce(self, roles: Mapping[str, str]) -> None:
        """Notes the models that are new to the store, oldest first."""
        for model, role in roles.items():
            self._totals.roles.setdefault(model, role)
            self._totals.models.setdefault(model, 0)

    def remove_photo(self, photo: bytes) -> bool:
        """Whether there was anything to remove."""
        models = self.fingerprints(photo)
        for model in models:
            self.txn.delete(photo + bytes.fromhex(model), db=self.tables.features)
            self._totals.models[model] = self._totals.models.get(model, 1) - 1
        if models:
            self._totals.images -= 1
            self._changed_text.add(photo)
        locations = self.suffixes(self.tables.by_photo, photo)
        for key in locations:
            self.txn.delete(photo + key, db=self.tables.by_photo)
            old = self.sound_source(key)
            if old is None or old[0] == photo.hex():
                self._remove_source(key)
        return any([self._remove_upload(photo), models, locations])

    def expire(self, photo: bytes) -> None:
        entry = self._remove_upload(photo)
        if entry and entry.temporary:
            self.remove_photo(photo)

    def set_upload(self, photo: bytes, entry: UploadEntry) -> None:
        if old := self.upload(photo):
            self.txn.delete(TIME.pack(old.time) + photo, db=self.tables.by_time)
        self.txn.put(photo, codec.pack(photo, entry), db=self.tables.uploads)
        self.txn.put(TIME.pack(entry.time) + photo, b"", db=self.tables.by_time)
        self._totals.upload_bytes += entry.size - (old.size if old else 0)

    def finish(self) -> None:
        if self._totals != self.totals():
            self.txn.put(TOTALS, codec.pack(TOTALS, self._totals), db=self.tables.meta)
        if self._changed_text:
            cursor = self.txn.cursor(self.tables.changes)
            number = SEQUENCE.unpack(cursor.key())[0] + 1 if cursor.last() else 1
            # The nonce tells this history from that of a restored copy with the same numbers.
            key, photos = SEQUENCE.pack(number), b"".join(sorted(self._changed_text))
            cursor.put(key, codec.seal(key, os.urandom(NONCE_SIZE) + photos), append=True)
            if number > LOGGED_COMMITS:
                self.txn.delete(SEQUENCE.pack(number - LOGGED_COMMITS), db=self.tables.changes)

    def _put_record(self, record: Record, existing_only: bool) -> None:
        photo, key = make_key(record.image_id), make_key(record.image_id, record.fingerprint)
        models = self.fingerprints(photo)
        if existing_only and not models:
            return
        if record.fingerprint not in models:
            self._totals.images += not models
            self.introduce({record.fingerprint: record.role})
            self._totals.models[record.fingerprint] += 1
        elif self.txn.get(key, db=self.tables.features) == record.data:
            return
        # Keys that come in order, as in a copy, fill whole pages this way.
        if not self.txn.put(key, record.data, append=True, db=self.tables.features):
            self.txn.put(key, record.data, db=self.tables.features)
        if record.role == OCR:
            self._changed_text.add(photo)

    def _put_source(self, image_id: str, source: Source) -> None:
        key = location_key(source.location)
        if self.sound_source(key) == (image_id, source):
            return
        self._remove_source(key)
        value = codec.pack(key, codec.pack_source(image_id, source))
        self.txn.put(key, value, db=self.tables.sources)
        self.txn.put(name_key(source.name) + key, b"", db=self.tables.by_name)
        self.txn.put(make_key(image_id) + key, b"", db=self.tables.by_photo)

    def _remove_source(self, key: bytes) -> None:
        if old := self.sound_source(key):
            self.txn.delete(name_key(old[1].name) + key, db=self.tables.by_name)
            self.txn.delete(make_key(old[0]) + key, db=self.tables.by_photo)
        self.txn.delete(key, db=self.tables.sources)

    def _put_upload(self, upload: KeptUpload, temporary: bool) -> None:
        photo = make_key(upload.image_id)
        if old := self.upload(photo):
            entry = UploadEntry(max(old.time, upload.time), old.size, temporary)
        else:
            keys = (photo + model for model in self.suffixes(self.tables.features, photo))
            features = sum(len(self.txn.get(key, b"", db=self.tables.features)) for key in keys)
            entry = UploadEntry(upload.time, len(upload.data) + features, temporary)
            self.txn.put(photo, codec.seal(photo, upload.data), db=self.tables.files)
        if entry != old:
            self.set_upload(photo, entry)

    def _remove_upload(self, photo: bytes) -> UploadEntry | None:
        if entry := self.upload(photo):
            self.txn.delete(photo, db=self.tables.uploads)
            self.txn.delete(photo, db=self.tables.files)
            self.txn.delete(TIME.pack(entry.time) + photo, db=self.tables.by_time)
            self._totals.upload_bytes -= entry.size
        return entry

    def _is_permanent(self, photo: bytes) -> bool:
        if entry := self.upload(photo):
            return not entry.temporary
        return bool(self.fingerprints(photo) or self.suffixes(self.tables.by_photo, photo))

    def _make_permanent(self, photos: Iterable[bytes]) -> None:
        for photo in photos:
            if (entry := self.upload(photo)) and entry.temporary:
                self.set_upload(photo, entry._replace(temporary=False))
