"""A store's folder: its lock, its room on the disk, and the system's faults in our own words."""

import errno
import fcntl
import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb
import lmdb.verify

from featurestore.errors import StoreBusy, StoreError, StoreFull

DATA_FILE, LOCK_FILE = "data.mdb", "lock.mdb"
FAULTS = (lmdb.Error, lmdb.verify.VerifyError, OSError)
_NEARLY_FULL = 1 << 18


@contextmanager
def store_errors(folder: Path) -> Iterator[None]:
    """Turns the faults of LMDB and the system into the store's own."""
    try:
        yield
    except FAULTS as error:
        raise explained(folder, error) from error


def explained(folder: Path, error: Exception) -> StoreError:
    def says(*codes: int) -> bool:
        return any(os.strerror(code) in str(error) for code in codes)

    # LMDB reports a write that the disk cut short as an I/O error.
    if says(errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or (says(errno.EIO) and _is_full(folder)):
        return StoreFull(f"there is no room on the disk for the store in {folder}")
    return StoreError(f"cannot use the store in {folder}: {error}")


def _is_full(folder: Path) -> bool:
    room = shutil.disk_usage(folder).free
    largest_file, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if largest_file != resource.RLIM_INFINITY and (folder / DATA_FILE).exists():
        room = min(room, largest_file - (folder / DATA_FILE).stat().st_size)
    return room < _NEARLY_FULL


def require_room(folder: Path) -> None:
    """LMDB maps a new lock file before it has blocks, and a full disk would then kill us."""
    if not (folder / LOCK_FILE).exists() and _is_full(folder):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def sync_folder(folder: Path) -> None:
    """Makes a rename in it durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def folder_lock(folder: Path, alone: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError as error:
            state = "in use: stop its users first" if alone else "being compacted: try again later"
            raise StoreBusy(f"the store in {folder} is {state}") from error
        yield
    finally:
        os.close(descriptor)
