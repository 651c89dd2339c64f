"""Finds a stored photo's text by id or corpus name. Nothing here opens a path or runs a model."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from featurestore.codec import is_image_id, make_key
from featurestore.errors import DamagedRecord, StoreFull
from featurestore.importing.names import any_named
from featurestore.interface import PhotoStore
from featurestore.readings import unpack_reading
from featurestore.records import Reading
from signqa.errors import AmbiguousName, UnknownImage
from signqa.results import ReadResult

# Keyed by the record's own bytes, so no write or delete by any process can make it wrong.
_parse = lru_cache(maxsize=1024)(unpack_reading)


def identify(named: Callable[[str], list[str]], reference: str) -> str:
    """The image id that an id or a corpus name stands for. Raises `UnknownImage`."""
    if is_image_id(reference):
        return reference.lower()
    found = any_named(named, reference)
    if not found:
        raise UnknownImage("unknown image id or corpus name: an id is 64 hex digits")
    if len(found) > 1:
        raise AmbiguousName(
            f"{len(found)} different photos have that corpus name: give an id or a full location"
        )
    return found[0]


class StoredPhotos:
    """What one reader has stored. Other readers' records of its role stand in for missing ones."""

    def __init__(self, store: PhotoStore, fingerprint: str, role: str) -> None:
        self._store = store
        self._fingerprint = fingerprint
        self._role = role

    def current(self, image_id: str) -> ReadResult | None:
        """This reader's own reading, if it is there and sound."""
        try:
            reading = self._reading(image_id, self._fingerprint)
        except DamagedRecord:
            return None
        return None if reading is None else ReadResult(image_id, reading, cached=True)

    def sent_again(self, image_id: str, keep: bool) -> ReadResult | None:
        """The text of an upload for which there is nothing to read or store."""
        if not keep:
            return self.current(image_id)
        with suppress(StoreFull):  # first, so that it cannot expire once it has been found
            self._store.renew(image_id)
        found, store = self.current(image_id), self._store
        if found and (store.upload_time(image_id) is not None or store.sources_of(image_id)):
            return found
        return None

    def lookup(self, reference: str) -> ReadResult:
        """Raises `UnknownImage`."""
        image_id = identify(self._store.named, reference)
        return self.current(image_id) or self._stand_in(image_id)

    def _stand_in(self, image_id: str) -> ReadResult:
        try:
            model = self._store.newest(image_id, self._role)
            reading = self._reading(image_id, model) if model else None
            kept = self._store.upload_time(image_id) is not None
        except DamagedRecord as error:
            raise UnknownImage(f"{error}: give the photo again") from error
        if reading is None:
            raise UnknownImage(f"unknown image id {image_id}: the store has no text of that photo")
        if model == self._fingerprint:  # committed a moment ago
            return ReadResult(image_id, reading, cached=True)
        return ReadResult(image_id, reading, cached=True, stale_model=model, refreshable=kept)

    def _reading(self, image_id: str, fingerprint: str) -> Reading | None:
        key = make_key(image_id, fingerprint)
        record = self._store.record(key)
        return None if record is None else _parse(key, record)
