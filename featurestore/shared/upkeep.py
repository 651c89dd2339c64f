"""Keeps the catalog up with the objects, and a node's cache clear of what is gone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from featurestore.batch import Batch
from featurestore.errors import DamagedRecord, PhotoDeleted
from featurestore.maintenance import Progress
from featurestore.shards import layout
from featurestore.shards.bucket import SHARDS, MissingObject
from featurestore.shards.folder import sound_first
from featurestore.shared.store import RESTORED, SharedStore, own_folder

_PAGE = 4096
_REMOVALS_KEPT_SECONDS = 86_400
# A removal is looked at for this long, since a download of its records may be under way.
_OVERLAP_SECONDS = 60


def follow(store: SharedStore, seconds: float) -> None:
    """Call it often, on every node: one of them catches up, once in `seconds`."""
    if store.catalog.is_my_turn("follow", seconds):
        new = not store.is_restored()
        catch_up(store, uploads=new or store.catalog.is_my_turn(RESTORED, 86_400))


def catch_up(store: SharedStore, uploads: bool, progress: Progress = None) -> None:
    """Applies the tombstones and shards that the catalog lacks.

    With `uploads`, also what servers wrote, which it lacks only if it is new or from a backup, or
    if a server died between the two writes. A damaged object is raised after the sound ones.
    """
    tombstones = store.bucket.tombstones()
    for name in _unknown(store, list(tombstones)):
        store.indexer.add_tombstone(name, tombstones[name])
    store.erase_discarded()
    forget = "DELETE FROM removals WHERE time < now() - make_interval(secs => %s)"
    store.catalog.rows(forget, _REMOVALS_KEPT_SECONDS)

    def reads(folders: Iterable[str]) -> Iterator[Callable[[], tuple[str, bytes, Batch] | None]]:
        for folder in folders:
            for name in _unknown(store, store.bucket.shards(folder)):
                yield partial(_download, store, name)

    folders = chain([SHARDS], map(own_folder, range(256 if uploads else 0)))
    damage = None
    try:
        for name, data, batch in filter(None, sound_first(reads(folders), ahead=4)):
            _apply(store, name, data, batch)
            if progress:
                progress(len({record.image_id for record in batch.records}))
    except DamagedRecord as error:
        damage = error
    if uploads:
        store.catalog.is_my_turn(RESTORED, 0)
        store.erase_discarded()
    if damage:
        raise damage


def sweep_cache(store: SharedStore) -> None:
    """Drops the records of deleted and expired photos, which are no longer served in any case."""
    assert store.cache
    now, swept = float(store.catalog.value("SELECT extract(epoch FROM now())")), store.cache.swept
    since = swept - _OVERLAP_SECONDS
    if now - since > _REMOVALS_KEPT_SECONDS:
        store.cache.sweep([b""], now)
    else:
        rows = store.catalog.rows("SELECT photo FROM removals WHERE time > to_timestamp(%s)", since)
        store.cache.sweep((photo for (photo,) in rows), now)


def _apply(store: SharedStore, name: str, data: bytes, batch: Batch) -> None:
    if name.startswith(SHARDS):
        store.indexer.add_shard(name, data, batch)
        return
    try:
        store.indexer.add_own(name, data, batch)
    except PhotoDeleted:
        store.indexer.refuse(name)


def _unknown(store: SharedStore, names: list[str]) -> Iterator[str]:
    for start in range(0, len(names), _PAGE):
        page = names[start : start + _PAGE]
        known = set(store.catalog.rows("SELECT name FROM objects WHERE name = ANY(%s)", page))
        yield from (name for name in page if (name,) not in known)


def _download(store: SharedStore, name: str) -> tuple[str, bytes, Batch] | None:
    with suppress(MissingObject):
        if any(_unknown(store, [name])):  # another process may be catching up too
            return name, *store.bucket.read(name, layout.read_whole)
    return None
