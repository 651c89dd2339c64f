"""Merging and compacting whole stores. Each works on one snapshot."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from featurestore.batch import Batch, KeptUpload, Record
from featurestore.codec import unseal
from featurestore.database import INDEX_FOLDER, Database, connect
from featurestore.disk import DATA_FILE, store_errors, sync_folder
from featurestore.errors import StoreError
from featurestore.shards.folder import ShardFolder
from featurestore.store import FeatureStore
from featurestore.tables import View
from featurestore.verify import noting_damage

Progress = Callable[[int], object] | None  # called with each number of photos done

_BATCH_ITEMS, _BATCH_BYTES = 4096, 32 << 20
_WORK_FOLDER = "compacting"


@dataclass
class Copied:
    """`damaged` has a line for each record that was left out as unreadable."""

    images: int = 0
    dropped: int = 0
    damaged: list[str] = field(default_factory=list)


def merge(
    sources: Sequence[FeatureStore | ShardFolder], target: FeatureStore, progress: Progress = None
) -> Copied:
    """Adds everything in `sources` to `target`. Running it again changes nothing.

    `images` counts the new photos, and `dropped` those that the shards' tombstones removed.
    """
    if any(x.database is target.database for x in sources if isinstance(x, FeatureStore)):
        raise StoreError(f"cannot merge the store in {target.path} into itself")
    merged, before, deleted = Copied(), target.stats().images, set[str]()

    def sound(folder: ShardFolder) -> Iterator[Batch]:
        with noting_damage(merged.damaged):
            yield from folder.batches()

    for source in sources:
        if isinstance(source, FeatureStore):
            faults = _copy(source.database, target, None, progress).damaged
            merged.damaged += (f"{source.path}: {fault}" for fault in faults)
        else:
            _commit_in_bulk(sound(source), target, progress)
            deleted |= source.deleted
    merged.images = target.stats().images - before
    # Last, as any source may have brought such a photo. An upload is here for a reason of its own.
    gone = [own for own in deleted if target.holds(own) and target.upload_time(own) is None]
    target.delete(*gone)
    merged.dropped = len(gone)
    return merged


def back_up(
    path: Path, destination: Path, current: Collection[str] | None = None, progress: Progress = None
) -> Copied:
    """Writes a compact copy of a store that may be in use. It appears only once it is whole.

    With `current`, a photo keeps one model per role: one of these, or else its newest.
    """
    with FeatureStore(path, create=False, scan=True) as source, store_errors(destination):
        if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
            raise StoreError(f"cannot write a copy to {destination}: it exists and is not empty")
        # An empty folder may be a mount point, which can be filled but not replaced.
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=_WORK_FOLDER, dir=destination) as work:
            copied = _rewrite(source.database, Path(work), current, progress)
            _move_data(Path(work), destination)
    return copied


def compact(
    path: Path, current: Collection[str] | None = None, progress: Progress = None
) -> Copied:
    """`back_up` in place, for a store that nobody has open. It also removes the search index.

    LMDB's own compaction copies whole pages, and with them what is left of deleted records.
    """
    work = path / _WORK_FOLDER
    with ExitStack() as stack, store_errors(path):
        source = connect(path, create=False, alone=True, scan=True)
        stack.callback(source.release)
        if problems := source.structural_problems():  # a copy could miss what is still there
            raise StoreError(f"the store in {path} is damaged, and is left as it is: {problems[0]}")
        shutil.rmtree(work, ignore_errors=True)  # a killed run's
        stack.callback(shutil.rmtree, work, ignore_errors=True)
        copied = _rewrite(source, work, current, progress)
        if (path / INDEX_FOLDER).exists():
            shutil.rmtree(path / INDEX_FOLDER)
        shutil.copymode(path / DATA_FILE, work / DATA_FILE)
        _move_data(work, path)
    return copied


def _rewrite(
    source: Database, folder: Path, current: Collection[str] | None, progress: Progress
) -> Copied:
    with FeatureStore(folder) as target:
        return _copy(source, target, current, progress)


def _move_data(work: Path, folder: Path) -> None:
    (work / DATA_FILE).replace(folder / DATA_FILE)
    sync_folder(folder)


def _copy(
    source: Database, target: FeatureStore, current: Collection[str] | None, progress: Progress
) -> Copied:
    def copy(view: View) -> Copied:
        copied = Copied()
        # The order of models decides whose old features answer, so it has to survive the copy.
        target.database.write(lambda writer: writer.introduce(view.totals().roles))
        _commit_in_bulk(_contents(view, copied, current), target, progress)
        return copied

    return source.read(copy)


def _commit_in_bulk(parts: Iterable[Batch], target: FeatureStore, progress: Progress) -> None:
    """A commit for each part would spend most of the time waiting for the disk."""
    batch, size = Batch(), 0
    for part in parts:
        batch.extend(part)
        size += part.nbytes
        if progress and part.records:
            progress(len({record.image_id for record in part.records}))
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            target.commit(batch)
            batch, size = Batch(), 0
    target.commit(batch)


def _contents(view: View, copied: Copied, current: Collection[str] | None) -> Iterator[Batch]:
    """Everything that is sound, a photo or a source at a time."""
    roles = view.totals().roles
    newest_first = list(reversed(roles))
    preferred = sorted(newest_first, key=lambda model: model not in (current or ()))
    ranks = {model: rank for rank, model in enumerate(preferred)}
    for photo, models in view.photos():
        part = Batch()
        for model in sorted(models, key=lambda model: ranks.get(model, len(ranks))):
            role = roles.get(model, "")
            if current is not None and any(record.role == role for record in part.records):
                copied.dropped += 1
                continue
            with noting_damage(copied.damaged):
                key = photo + bytes.fromhex(model)
                data = view.txn.get(key, b"", db=view.tables.features)
                unseal(key, data)
                part.records.append(Record(photo.hex(), model, role, data))
        with noting_damage(copied.damaged):
            if (entry := view.upload(photo)) and (file := view.kept_file(photo)) is not None:
                part.uploads.append(KeptUpload(photo.hex(), file, entry.time, entry.temporary))
        part.records.sort()
        copied.images += bool(part.records)
        yield part
    for key in view.keys(view.tables.sources):
        part = Batch()
        with noting_damage(copied.damaged):
            part.sources += filter(None, [view.source(key)])
        yield part
