"""Files on a disk or in object storage. A location is an absolute path or an `s3://` URL."""

import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from featurestore.shards.urls import is_url, local_path, locate
from signqa import photos
from signqa.errors import reason

_READ_AHEAD = 4 << 20


@dataclass(frozen=True, slots=True)
class Entry:
    """A photo in a corpus."""

    name: str
    location: str
    # Changes when the photo does. None where the listing did not tell: ask `stamp`.
    stamp: str | None = None
    # Reads an archive's member, but only until the listing moves on.
    unpack: Callable[[], bytes] | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """A photo, or a part of a corpus, that the job went on without."""

    location: str
    reason: str


def absolute(source: str, folder: str = "") -> str:
    """The location of a path or URL. A relative path starts at `folder`."""
    if (path := local_path(source)) is None:
        return source
    if is_url(folder):
        return f"{folder}/{path.removeprefix('./')}"
    return os.path.abspath(os.path.join(folder, path))  # noqa: PTH100, PTH118 (keeps links)


def is_folder(location: str) -> bool:
    """Raises `OSError` if there is nothing there."""
    if is_url(location):
        return not _object(location).is_file
    os.stat(location)  # noqa: PTH116 (`Path` is slow for millions of files)
    return os.path.isdir(location)  # noqa: PTH112


def stamp(location: str) -> str:
    """Raises `BadImage`."""
    try:
        if is_url(location):
            return _object_stamp(_object(location))
        status = os.stat(location)  # noqa: PTH116
    except (OSError, ValueError) as error:
        raise photos.cannot_open(error) from error
    # Copying tools restore the modification time, but cannot set the change time.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def load(location: str) -> bytes:
    """A photo's bytes. Raises `BadImage`."""
    if not is_url(location):
        return photos.load(location)
    try:
        files, path = locate(location)
        with files.open_input_file(path) as file:
            return photos.read_within_limit(file, file.size())
    except (OSError, ValueError) as error:
        raise photos.cannot_open(error) from error


def open_file(location: str) -> IO[bytes]:
    if not is_url(location):
        return open(location, "rb")  # noqa: PTH123
    files, path = locate(location)
    return io.BufferedReader(files.open_input_file(path), _READ_AHEAD)


def walk(folder: str, prefix: str = "") -> Iterator[Entry | Failure]:
    """The photos at any depth, named by `prefix` and their path in the folder."""
    folder = folder.removesuffix("/") if is_url(folder) else folder
    start = len(folder.removesuffix("/")) + 1
    for location, found in _walk_objects(folder) if is_url(folder) else photos.walk(folder):
        if isinstance(found, OSError):
            yield Failure(location, f"cannot list the folder: {reason(found)}")
        else:
            yield Entry(prefix + location[start:], location, found)


def _walk_objects(url: str) -> Iterator[tuple[str, str | OSError]]:
    from pyarrow.fs import FileSelector

    # PyArrow returns a listing whole, so ask for one level at a time.
    try:
        files, path = locate(url)
        level = files.get_file_info(FileSelector(path))
    except OSError as error:
        yield url, error
        return
    while level:
        found = level.pop()
        location = f"s3://{found.path}"
        if found.is_file:
            if photos.is_photo(found.base_name):
                yield location, _object_stamp(found)
        elif not photos.is_hidden(found.base_name):
            yield from _walk_objects(location)


def _object(url: str) -> Any:
    from pyarrow.fs import FileType

    files, path = locate(url)
    found = files.get_file_info(path)
    if found.type == FileType.NotFound:
        raise FileNotFoundError("no such bucket or key")
    return found


def _object_stamp(found: Any) -> str:
    # A listing may tell fractions of a second, which a single object's headers do not.
    return f"{found.size}:{(found.mtime_ns or 0) // 10**9}"
