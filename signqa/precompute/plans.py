"""What a run has to look at: a corpus, or the stored photos that lack a model's features."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from featurestore.errors import DamagedRecord
from featurestore.records import Source
from featurestore.shards.prefetch import prefetch
from featurestore.shards.store import ShardStore
from featurestore.shards.urls import is_url
from featurestore.store import FeatureStore, Lacking
from signqa import images
from signqa.errors import BadImage
from signqa.precompute import archives, files
from signqa.precompute.files import Entry, Failure

Store = FeatureStore | ShardStore

_FETCHES = 16


@dataclass(frozen=True, slots=True)
class Fetched:
    """`source` is what to record of where it came from, if anything."""

    location: str
    image_id: str
    source: Source | None
    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Unchanged:
    """Done already, as told without opening it. `source` is set if it has a new name."""

    image_id: str
    source: Source | None


Found = Fetched | Unchanged | Failure


class Corpus:
    def __init__(self, store: Store, fingerprints: frozenset[str]) -> None:
        self._store = store
        self._fingerprints = fingerprints

    def scan(self, entries: Iterable[Entry | Failure]) -> Iterator[Found]:
        return prefetch(map(self._plan, entries), _FETCHES)

    def _plan(self, entry: Entry | Failure) -> Callable[[], Found] | Found:
        """Only what waits for I/O goes to a thread: the hand-over costs more than a look."""
        if isinstance(entry, Failure):
            return entry
        if entry.stamp is None and is_url(entry.location):
            return lambda: _fetch_if_new(entry, self._look(entry))
        seen = self._look(entry)
        if isinstance(seen, Source) and not entry.unpack:
            return partial(_fetch, entry, seen)
        return _fetch_if_new(entry, seen)

    def _look(self, entry: Entry) -> Source | Unchanged | Failure:
        """The source to record, if the photo has to be fetched."""
        try:
            # Stamped before it is read, so that a change in between shows on the next run.
            stamp = entry.stamp or files.stamp(entry.location)
        except BadImage as error:
            return Failure(entry.location, str(error))
        source = Source(unicodedata.normalize("NFC", entry.name), entry.location, stamp)
        [known] = self._store.sources_at([entry.location])
        if known and known[1].stamp == stamp:
            image_id, recorded = known
            if not self._store.missing(image_id, self._fingerprints):
                return Unchanged(image_id, None if recorded == source else source)
        return source


class Backfill:
    def __init__(self, store: Store, fingerprints: frozenset[str]) -> None:
        self._store = store
        self._fingerprints = fingerprints
        # Left until last, so that each is gone through once, in its own order.
        self._archives: set[str] = set()

    def counts(self) -> Iterator[int]:
        return (1 for _ in self._store.lacking(self._fingerprints))

    def scan(self) -> Iterator[Found]:
        lacking = self._store.lacking(self._fingerprints)
        searches = (partial(self._find, photo) for photo in lacking)
        loose: Iterator[Found | None] = prefetch(searches, _FETCHES)
        yield from filter(None, loose)
        for entry in chain.from_iterable(map(archives.members, sorted(self._archives))):
            if isinstance(entry, Entry) and (image_id := self._wanted(entry)):
                found = _fetch(entry, None)
                if isinstance(found, Fetched) and found.image_id == image_id:
                    yield found

    def not_in_archives(self) -> Iterator[Failure]:
        """The photos that their archives did not yield. Ask once the scan is committed."""
        for photo in self._store.lacking(self._fingerprints) if self._archives else ():
            places = [source.location for source in photo.sources]
            if member := next(filter(archives.archive_of, places), None):
                yield _left_as_it_is(photo, f"{member} is gone, damaged or changed")

    def _find(self, photo: Lacking) -> Fetched | Failure | None:
        why = "the store has neither its file nor its location"
        try:
            if photo.kept and (data := self._store.kept_photo(photo.image_id)):
                return Fetched(photo.image_id, photo.image_id, None, data)
        except DamagedRecord as error:
            why = str(error)
        packed = set()
        for source in photo.sources:
            if archive := archives.archive_of(source.location):
                packed.add(archive)
                continue
            found = _fetch(Entry(source.name, source.location), None)
            if isinstance(found, Failure):
                why = f"{found.location}: {found.reason}"
            elif found.image_id != photo.image_id:
                why = f"{found.location} is now another photo"
            else:
                return found
        self._archives.update(packed)
        return None if packed else _left_as_it_is(photo, why)

    def _wanted(self, entry: Entry) -> str | None:
        [known] = self._store.sources_at([entry.location])
        if known and self._store.missing(known[0], self._fingerprints):
            return known[0]
        return None


def _fetch_if_new(entry: Entry, seen: Source | Unchanged | Failure) -> Found:
    return _fetch(entry, seen) if isinstance(seen, Source) else seen


def _fetch(entry: Entry, source: Source | None) -> Fetched | Failure:
    try:
        data = entry.unpack() if entry.unpack else files.load(entry.location)
    except BadImage as error:
        return Failure(entry.location, str(error))
    return Fetched(entry.location, images.image_id(data), source, data)


def _left_as_it_is(photo: Lacking, why: str) -> Failure:
    return Failure(photo.image_id, f"it keeps its old features, as {why}")
