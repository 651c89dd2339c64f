"""Features by photo and model, with the photos' corpus names and uploaded files."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path
from typing import Self, TypeVar

from featurestore import codec
from featurestore.batch import Batch
from featurestore.codec import FORMAT_VERSION, Arrays, make_key
from featurestore.database import Database, connect
from featurestore.disk import DATA_FILE, store_errors
from featurestore.errors import StoreError
from featurestore.readings import Columns, Table, unpack_columns, unpack_reading, unpack_table
from featurestore.records import CROP, OCR, Reading, Source
from featurestore.tables import TIME, View, location_key
from featurestore.verify import find_faults
from featurestore.writer import Writer

Item = TypeVar("Item")

# Long jobs go a page to a transaction: others wait for one, and a snapshot stops page reuse.
_PAGE = 256
RENEWAL_SECONDS = 1.0


@dataclass(frozen=True)
class Stats:
    """`models` counts photos by fingerprint, oldest first. `bytes` is the data file's size."""

    images: int = 0
    models: dict[str, int] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    names: int = 0
    uploads: int = 0
    upload_bytes: int = 0
    bytes: int = 0
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Lacking:
    """A photo without some models' features, and where its pixels may be had."""

    image_id: str
    missing: frozenset[str]
    kept: bool
    sources: tuple[Source, ...]


class FeatureStore:
    """Safe across threads and processes. Ids and fingerprints are hex. Open it after forking.

    Reading features or a kept photo may raise `DamagedRecord`. `scan` suits reading the whole
    store rather than random photos; a process's first `FeatureStore` on a folder decides.
    """

    remote = False

    def __init__(
        self, path: str | os.PathLike[str], create: bool = True, *, scan: bool = False
    ) -> None:
        self.path = Path(path).absolute()
        self._handle: Database | None = connect(self.path, create, scan=scan)

    def get(self, image_id: str, fingerprint: str) -> Reading | None:
        """What that model read in that photo, if stored."""
        key = make_key(image_id, fingerprint)
        record = self.database.record(key)
        return None if record is None else unpack_reading(key, record)

    def get_columns(self, image_id: str, fingerprint: str) -> Columns | None:
        """The same as a list of texts and arrays, which takes under half the time."""
        key = make_key(image_id, fingerprint)
        record = self.database.record(key)
        return None if record is None else unpack_columns(key, record)

    def get_table(self, image_ids: Sequence[str], fingerprint: str) -> Table:
        """The columns of a batch of photos, from one snapshot. The quickest way to read many."""
        keys = codec.make_keys(image_ids, fingerprint)
        return unpack_table(keys, self.database.records(keys))

    def get_arrays(self, image_id: str, fingerprint: str) -> Arrays | None:
        """Read-only views of one copy of the record, so they outlive any change to the store."""
        key = make_key(image_id, fingerprint)
        record = self.database.large_record(key)
        return None if record is None else codec.unpack_arrays(key, record)

    def record(self, key: bytes) -> bytes | None:
        """The packed features under a `make_key`, unchecked."""
        return self.database.record(key)

    def models_of(self, image_id: str) -> dict[str, str]:
        """The role of each of the photo's fingerprints, in the order that the store met them."""

        def find(view: View) -> dict[str, str]:
            own = view.fingerprints(make_key(image_id))
            return {model: role for model, role in view.totals().roles.items() if model in own}

        return self.database.read(find)

    def newest(self, image_id: str, role: str = OCR) -> str | None:
        """The fingerprint of the photo's newest model in that role."""
        models = reversed(self.models_of(image_id).items())
        return next((model for model, own in models if own == role), None)

    def missing(self, image_id: str, fingerprints: frozenset[str]) -> frozenset[str]:
        """Those without a sound record of the photo, so that a job replaces a damaged one."""

        def is_sound(key: bytes) -> bool:
            record = self.database.large_record(key)
            return record is not None and codec.is_sealed(key, record)

        return frozenset(own for own in fingerprints if not is_sound(make_key(image_id, own)))

    def sources_at(self, locations: Iterable[str]) -> list[tuple[str, Source] | None]:
        """For each location, the photo that was last found there."""
        keys = list(map(location_key, locations))
        return self.database.read(lambda view: list(map(view.sound_source, keys)))

    def sources_of(self, image_id: str) -> list[Source]:
        return self.database.read(lambda view: view.sources_of(make_key(image_id)))

    def holds(self, image_id: str) -> bool:
        return bool(self.models_of(image_id) or self.sources_of(image_id))

    def named(self, *names: str) -> list[str]:
        """The ids of the photos with such a corpus name, or else of the one at such a location."""
        return self.database.read(lambda view: sorted(set().union(*map(view.named, names))))

    def upload_time(self, image_id: str) -> float | None:
        """When the photo was last uploaded, if its file is kept."""
        entry = self.database.read(lambda view: view.upload(make_key(image_id)))
        return entry.time if entry else None

    def kept_photo(self, image_id: str) -> bytes | None:
        photo = make_key(image_id)
        self.database.prefetch(self.database.tables.files, photo)
        return self.database.read(lambda view: view.kept_file(photo))

    def image_ids(self, role: str | None = None) -> Iterator[str]:
        """In order: of all photos, or of those with features in that role."""

        def pick(view: View, photo: bytes, roles: Mapping[str, str]) -> str | None:
            return photo.hex() if role is None or role in roles.values() else None

        return self._walk(pick)

    def lacking(self, fingerprints: Iterable[str]) -> Iterator[Lacking]:
        """The photos that lack any of these models' features. Line crops are not photos."""
        wanted = frozenset(fingerprints)

        def pick(view: View, photo: bytes, roles: Mapping[str, str]) -> Lacking | None:
            missing = wanted.difference(roles)
            if not missing or set(roles.values()) == {CROP}:
                return None
            kept = view.upload(photo) is not None
            return Lacking(photo.hex(), missing, kept, tuple(view.sources_of(photo)))

        return self._walk(pick)

    def stats(self) -> Stats:
        """From running totals, so it takes no longer in a large store."""

        def count(view: View) -> Stats:
            totals = view.totals()
            models = {model: count for model, count in totals.models.items() if count}
            return Stats(
                images=totals.images,
                models=models,
                roles={model: totals.roles.get(model, "") for model in models},
                upload_bytes=totals.upload_bytes,
                names=view.count(view.tables.sources),
                uploads=view.count(view.tables.uploads),
                bytes=size,
            )

        with store_errors(self.path):
            size = (self.path / DATA_FILE).stat().st_size
        return self.database.read(count)

    def verify(self) -> list[str]:
        """A line for each fault in the file's structure or, if that is sound, in its contents."""
        return self.database.structural_problems() or self.database.read(find_faults)

    def commit(
        self, batch: Batch, *, existing_only: bool = False, upload_limit: int | None = None
    ) -> None:
        """Writes all or nothing, and returns once it is on disk.

        A photo is stored for good unless it comes only as an upload. `existing_only` adds features
        to photos as they stand: it neither brings a deleted one back nor stops one from expiring.
        """
        if batch:
            self.database.write(lambda writer: writer.add(batch, existing_only, upload_limit))

    def put(self, readings: Mapping[str, Reading], fingerprint: str) -> None:
        """Commits one reader's readings, by image id."""
        batch = Batch()
        for image_id, reading in readings.items():
            batch.add_reading(image_id, fingerprint, reading)
        self.commit(batch)

    def renew(self, image_id: str) -> None:
        """Restarts the time to an upload's expiry."""
        photo, now = make_key(image_id), time.time()

        def stamp(writer: Writer) -> None:
            if entry := writer.upload(photo):
                writer.set_upload(photo, entry._replace(time=now))

        last = self.upload_time(image_id)
        if last is not None and now - last > RENEWAL_SECONDS:  # a busy photo must not cost a sync
            self.database.write(stamp)

    def delete(self, *image_ids: str) -> bool:
        """Removes photos with their features, names and files. Tells whether there was any."""
        photos = list(map(make_key, image_ids))
        return self.database.write(lambda writer: any([*map(writer.remove_photo, photos)]))

    def expire(self, before: float) -> int:
        """Removes the uploads last sent before that Unix time, and counts them.

        A photo that is also stored for good loses only the uploaded file.
        """
        limit = TIME.pack(max(before, 0.0))

        def due(view: View) -> list[bytes]:
            keys = takewhile(lambda key: key < limit, view.keys(view.tables.by_time))
            return list(islice(keys, _PAGE))

        def remove(writer: Writer) -> int:
            for key in (keys := due(writer)):
                writer.txn.delete(key, db=writer.tables.by_time)
                writer.expire(key[TIME.size :])
            return len(keys)

        count = 0
        while self.database.read(due):
            count += self.database.write(remove)
        return count

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            handle.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def database(self) -> Database:
        if self._handle is None:
            raise StoreError(f"the store in {self.path} is closed")
        return self._handle

    def _walk(
        self, pick: Callable[[View, bytes, Mapping[str, str]], Item | None]
    ) -> Iterator[Item]:
        """What `pick` makes of each photo, given the role of each of its fingerprints."""
        start = b""

        def page(view: View) -> list[tuple[bytes, Item | None]]:
            roles = view.totals().roles
            return [
                (photo, pick(view, photo, {model: roles.get(model, "") for model in models}))
                for photo, models in islice(view.photos(start), _PAGE)
            ]

        while found := self.database.read(page):
            yield from (item for _, item in found if item is not None)
            start = found[-1][0] + b"\xff" * 256  # past every key of that photo
