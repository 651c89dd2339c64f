"""Lists the photos of folders, archives and list files, without holding the listing."""

import io
import os
import posixpath
from collections.abc import Iterator, Sequence

from featurestore.shards.urls import is_url, without_credentials
from signqa import photos
from signqa.errors import SignqaError, reason
from signqa.precompute import archives, files
from signqa.precompute.files import Entry, Failure

LIST_SUFFIXES = (".txt", ".lst", ".list")
_LONGEST_LINE = 8192


def check(sources: Sequence[str]) -> None:
    """Refuses a mistyped source before any work is spent on the others."""
    for source in sources:
        try:
            if not source:
                raise FileNotFoundError("the name is empty")
            files.is_folder(files.absolute(source))
        except (OSError, ValueError) as error:
            shown = without_credentials(source)
            raise SignqaError(f"cannot open {shown}: {reason(error)}") from error


def entries(sources: Sequence[str]) -> Iterator[Entry | Failure]:
    for found in _expand(sources):
        if isinstance(found, str):
            yield from archives.members(found)
        else:
            yield found


def counts(sources: Sequence[str]) -> Iterator[int]:
    """Numbers that add up to about the number of entries."""
    return (archives.count(found) if isinstance(found, str) else 1 for found in _expand(sources))


def _expand(sources: Sequence[str]) -> Iterator[Entry | Failure | str]:
    """A `str` is an archive's location."""
    for location in map(files.absolute, sources):
        try:
            if files.is_folder(location):
                yield from files.walk(location)
            elif archives.is_archive(location):
                yield location
            elif location.lower().endswith(LIST_SUFFIXES):
                yield from _read_list(location)
            else:
                yield Entry(posixpath.basename(location), location)
        except (OSError, ValueError) as error:
            yield Failure(location, f"cannot read it: {reason(error)}")


def _read_list(location: str) -> Iterator[Entry | Failure | str]:
    folder = posixpath.dirname(location)
    with io.TextIOWrapper(files.open_file(location), "utf-8-sig", "surrogateescape") as text:
        while line := text.readline(_LONGEST_LINE):
            if "\0" in line or len(line) == _LONGEST_LINE:
                raise ValueError("a list must be UTF-8 text, with a path on each line")
            # Windows' "Copy as path" and spreadsheets add the quotes.
            if line := line.strip().strip('"'):
                yield from _listed(line, folder)


def _listed(line: str, folder: str) -> Iterator[Entry | Failure | str]:
    location = files.absolute(line, folder)
    if is_url(location):
        # Asking the server about each line in turn would be slower than the models.
        exists, is_folder = True, location.endswith("/")
    else:
        if not os.path.lexists(location):
            line = line.replace("\\", "/")
            location = files.absolute(photos.existing_spelling(line, folder), folder)
        exists, is_folder = os.path.lexists(location), os.path.isdir(location)  # noqa: PTH112
    name, file = line.removeprefix("./"), posixpath.basename(location)
    if without_credentials(location) != location:
        yield Failure(without_credentials(location), "a URL must not hold credentials")
    elif is_folder:
        yield from files.walk(location, "" if name in ("", ".") else name.removesuffix("/") + "/")
    elif archives.is_archive(location):
        yield location
    elif photos.is_photo(file) or "." not in file or not exists:
        yield Entry(name, location)
