"""Reads each photo once: from then on the store has it."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

from featurestore.batch import Batch
from featurestore.codec import Arrays, is_image_id
from featurestore.errors import DamagedRecord, PhotoDeleted, StoreFull, UploadLimit
from featurestore.importing.names import any_named
from featurestore.interface import PhotoStore, side_by_side
from featurestore.records import WORDS, Reading
from signqa import images
from signqa.backends.graph import CORES, Array, parallel_map
from signqa.batching import attempt, map_valid, run_isolated
from signqa.errors import SignqaError
from signqa.photos import Photo, load
from signqa.readers import TextReader
from signqa.results import ReadResult
from signqa.storing.claims import Claims
from signqa.storing.stored_photos import StoredPhotos

# New photos are decoded, read and committed in groups, which end at either limit.
GROUP_PHOTOS = 4 * CORES
GROUP_BYTES = 192 << 20

Outcome = ReadResult | SignqaError


@dataclass(frozen=True)
class Upload:
    """A file to store, less its location, until it expires. Without `keep`, nothing is written."""

    data: bytes = field(repr=False)
    keep: bool = True
    received: float = field(default_factory=time.time, compare=False, repr=False)


@dataclass(frozen=True)
class Stored:
    """An id or a corpus name that is never taken for a path."""

    reference: str


PhotoInput = Photo | Upload | Stored


class _Save(Enum):
    NOTHING = auto()
    FOR_GOOD = auto()
    AS_UPLOAD = auto()
    IF_STILL_STORED = auto()


@dataclass(frozen=True)
class _Pending:
    """A photo that has to be read, or written, or both."""

    image_id: str
    data: bytes = field(repr=False)
    memory: int  # the file and its decoded pixels
    save: _Save
    received: float


class CachedReader:
    """Thread-safe. A result that says it is stored is returned only once it is committed."""

    def __init__(
        self,
        store: PhotoStore,
        reader: TextReader,
        role: str,
        upload_limit: int | None,
        group: int = GROUP_PHOTOS,
    ) -> None:
        self._store = store
        self._reader = reader
        self._role = role
        self._group = group
        self._upload_limit = upload_limit
        self._stored = StoredPhotos(store, reader.fingerprint, role)
        self._claims = Claims()

    def lookup(self, reference: str) -> ReadResult:
        return self._stored.lookup(reference)

    def stream(self, photos: Iterable[PhotoInput]) -> Iterator[Outcome]:
        """An outcome per photo, in order, holding one group in memory at a time."""
        waiting: list[Outcome | _Pending] = []
        count = memory = 0
        for photo in photos:
            item = attempt(self._triage, photo)
            waiting.append(item)
            if isinstance(item, _Pending):
                count, memory = count + 1, memory + item.memory
            # Stored photos queue behind new ones to keep the order, but not without end.
            full = count >= self._group or len(waiting) >= 32 * self._group
            if not count or full or memory >= GROUP_BYTES:
                yield from self._finish(waiting)
                waiting, count, memory = [], 0, 0
        yield from self._finish(waiting)

    def _triage(self, photo: PhotoInput) -> ReadResult | _Pending:
        if isinstance(photo, Stored):
            return self._recall(photo.reference)
        if isinstance(photo, str) and (is_image_id(photo) or self._is_only_a_name(photo)):
            return self._recall(photo)
        if isinstance(photo, Upload):
            data, save = photo.data, _Save.AS_UPLOAD if photo.keep else _Save.NOTHING
            received = photo.received
        else:
            data, save, received = load(photo), _Save.FOR_GOOD, 0
        image_id = images.image_id(data)
        found = self._stored.sent_again(image_id, keep=save is _Save.AS_UPLOAD)
        return found or _pending(image_id, data, save, received)

    def _is_only_a_name(self, text: str) -> bool:
        return not os.path.lexists(text) and bool(any_named(self._store.named, text))

    def _recall(self, reference: str) -> ReadResult | _Pending:
        found = self.lookup(reference)
        with suppress(DamagedRecord):
            if found.refreshable and (file := self._store.kept_photo(found.image_id)):
                return _pending(found.image_id, file, _Save.IF_STILL_STORED)
        return found

    def _finish(self, waiting: list[Outcome | _Pending]) -> list[Outcome]:
        pending = [item for item in waiting if isinstance(item, _Pending)]
        outcomes = iter(self._read_and_save(pending) if pending else ())
        return [next(outcomes) if isinstance(item, _Pending) else item for item in waiting]

    def _read_and_save(self, pending: list[_Pending]) -> list[Outcome]:
        files = {item.image_id: item.data for item in pending}
        with self._claims.hold(files.keys()):
            read, outcomes = self._read(files), []
            for item in pending:
                outcomes.append(read[item.image_id])
                read[item.image_id] = as_repeat(read[item.image_id])
            # These share a commit. An upload has its own, as it alone may be past the limit.
            batch = Batch()
            for item, outcome in zip(pending, outcomes, strict=True):
                if item.save is _Save.FOR_GOOD and isinstance(outcome, ReadResult):
                    batch.extend(self._batch(outcome))
            self._store.commit(batch)
            pairs = zip(pending, outcomes, strict=True)
            return side_by_side(self._store, lambda pair: self._save(*pair), pairs)

    def _read(self, files: dict[str, bytes]) -> dict[str, Outcome]:
        # Another thread may have stored some while this one waited.
        outcomes: dict[str, Outcome] = {
            image_id: found for image_id in files if (found := self._stored.current(image_id))
        }
        unread = [image_id for image_id in files if image_id not in outcomes]
        pixels = parallel_map(lambda image_id: attempt(images.decode, files[image_id]), unread)
        results = map_valid(partial(run_isolated, self._run_reader), pixels)
        for image_id, result in zip(unread, results, strict=True):
            if isinstance(result, SignqaError):
                outcomes[image_id] = result
            else:
                reading, arrays = result
                origins = dict.fromkeys(arrays, self._reader.words_fingerprint)
                outcomes[image_id] = ReadResult(
                    image_id, reading, cached=False, arrays=arrays, origins=origins
                )
        return outcomes

    def _run_reader(self, pixels: Sequence[Array]) -> list[tuple[Reading, dict[str, Arrays]]]:
        if self._reader.keeps_words:
            return [(text, {WORDS: words}) for text, words in self._reader.read_words(pixels)]
        return [(reading, {}) for reading in self._reader.read(pixels)]

    def _save(self, item: _Pending, outcome: Outcome) -> Outcome:
        if isinstance(outcome, SignqaError) or item.save is _Save.FOR_GOOD:
            return outcome
        if item.save is _Save.NOTHING:
            return replace(outcome, stored=self._stored.current(item.image_id) is not None)
        if item.save is _Save.AS_UPLOAD:
            return attempt(partial(self._save_upload, item), outcome)
        with suppress(StoreFull):  # the id still answers, from the kept file
            self._store.commit(self._batch(outcome), existing_only=True)
        return outcome

    def _save_upload(self, item: _Pending, result: ReadResult) -> ReadResult:
        batch = self._batch(result)
        if not self._store.sources_of(result.image_id):  # a corpus has its own copy
            batch.add_upload(result.image_id, images.strip_location(item.data), item.received)
        try:
            self._store.commit(batch, upload_limit=self._upload_limit)
        except (StoreFull, UploadLimit, PhotoDeleted) as error:
            if self._stored.current(result.image_id) is None:
                error.__cause__ = error.__context__ = None  # their frames hold the file
                return replace(result, stored=False, refusal=error.with_traceback(None))
        return result

    def _batch(self, result: ReadResult) -> Batch:
        batch = Batch()
        batch.add_reading(result.image_id, self._reader.fingerprint, result.reading, self._role)
        if words := result.arrays.get(WORDS):
            batch.add_arrays(result.image_id, self._reader.words_fingerprint, words, WORDS)
        return batch


def _pending(image_id: str, data: bytes, save: _Save, received: float = 0) -> _Pending:
    return _Pending(image_id, data, len(data) + 3 * images.pixel_count(data), save, received)


def as_repeat(outcome: Outcome) -> Outcome:
    """The outcome for a photo's next mention in a batch, which did not read it again."""
    return outcome if isinstance(outcome, SignqaError) else replace(outcome, cached=True)
