"""Reads each photo once: from then on the store has it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from featurestore.codec import is_image_id
from featurestore.errors import DamagedRecord
from featurestore.store import FeatureStore
from signqa import images
from signqa.batching import attempt, map_valid, run_isolated
from signqa.claims import Claims
from signqa.errors import SignqaError, UnknownImage
from signqa.graph import CORES, parallel_map
from signqa.photos import Photo, load
from signqa.reading.reader import Reader
from signqa.results import ReadResult

# New photos are decoded, read and committed in groups, which end at either limit.
GROUP_PHOTOS = 4 * CORES
GROUP_BYTES = 192 << 20

Outcome = ReadResult | SignqaError


@dataclass(frozen=True)
class _NewPhoto:
    image_id: str
    data: bytes = field(repr=False)
    memory: int  # the file and its decoded pixels


class CachedReader:
    """Thread-safe. A result is returned only once it is committed."""

    def __init__(self, store: FeatureStore, reader: Reader) -> None:
        self._store = store
        self._reader = reader
        self._claims = Claims()

    def lookup(self, image_id: str) -> ReadResult:
        """A stored photo. Never takes its argument for a path. Raises `UnknownImage`."""
        if not is_image_id(image_id):
            raise UnknownImage("unknown image id: an id is 64 hex digits")
        image_id = image_id.lower()
        try:
            reading = self._store.get(image_id, self._reader.fingerprint)
        except DamagedRecord as error:
            raise UnknownImage(f"{error}: give the photo again") from error
        if reading is None:
            raise UnknownImage(f"unknown image id {image_id}: this reader has not read that photo")
        return ReadResult(image_id, reading, cached=True)

    def stream(self, photos: Iterable[Photo]) -> Iterator[Outcome]:
        """An outcome per photo, in order, holding one group in memory at a time."""
        waiting: list[Outcome | _NewPhoto] = []
        count = memory = 0
        for photo in photos:
            item = attempt(self._identify, photo)
            waiting.append(item)
            if isinstance(item, _NewPhoto):
                count, memory = count + 1, memory + item.memory
            # Stored photos queue behind new ones to keep the order, but not without end.
            full = count >= GROUP_PHOTOS or len(waiting) >= 32 * GROUP_PHOTOS
            if not count or full or memory >= GROUP_BYTES:
                yield from self._finish(waiting)
                waiting, count, memory = [], 0, 0
        yield from self._finish(waiting)

    def _identify(self, photo: Photo) -> ReadResult | _NewPhoto:
        if isinstance(photo, str) and is_image_id(photo):
            return self.lookup(photo)
        data = load(photo)
        image_id = images.image_id(data)
        with suppress(UnknownImage):
            return self.lookup(image_id)
        return _NewPhoto(image_id, data, len(data) + 3 * images.pixel_count(data))

    def _finish(self, waiting: list[Outcome | _NewPhoto]) -> Iterator[Outcome]:
        new = {item.image_id: item.data for item in waiting if isinstance(item, _NewPhoto)}
        outcomes = self._read_once(new) if new else {}
        for item in waiting:
            if isinstance(item, _NewPhoto):
                yield outcomes[item.image_id]
                outcomes[item.image_id] = as_repeat(outcomes[item.image_id])
            else:
                yield item

    def _read_once(self, files: dict[str, bytes]) -> dict[str, Outcome]:
        with self._claims.hold(files.keys()):
            # Another thread may have stored some while this one waited.
            outcomes = {image_id: attempt(self.lookup, image_id) for image_id in files}
            unread = [key for key, found in outcomes.items() if isinstance(found, SignqaError)]
            pixels = parallel_map(lambda key: attempt(images.decode, files[key]), unread)
            results = map_valid(partial(run_isolated, self._reader.read), pixels)
            readings = {}
            for image_id, result in zip(unread, results, strict=True):
                if isinstance(result, SignqaError):
                    outcomes[image_id] = result
                else:
                    outcomes[image_id] = ReadResult(image_id, result, cached=False)
                    readings[image_id] = result
            self._store.put(readings, self._reader.fingerprint)
        return outcomes


def as_repeat(outcome: Outcome) -> Outcome:
    """The outcome for a photo's next mention in a batch: what a second call would return."""
    return outcome if isinstance(outcome, SignqaError) else replace(outcome, cached=True)
