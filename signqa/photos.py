"""The ways to name a photo, and finding photos on disk."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from featurestore.importing.names import SUFFIXES
from signqa import images
from signqa.errors import BadImage, reason

# A path, the file's bytes, or the id of a stored photo: a `str` of 64 hex digits.
Photo = str | os.PathLike[str] | bytes


def load(photo: Photo) -> bytes:
    """The bytes of a photo that is given as bytes or a path. Raises `BadImage`."""
    if isinstance(photo, bytes):
        return photo
    try:
        with Path(photo).open("rb") as file:
            # One byte past the limit is enough to refuse the file.
            data = file.read(images.MAX_BYTES + 1)
    except (OSError, ValueError) as error:  # the latter for a NUL in the name
        raise cannot_open(error) from error
    images.check_byte_count(len(data))
    return data


def read_within_limit(file: IO[bytes], size: int) -> bytes:
    """For a file whose size is known. Raises `ImageTooLarge` without reading it."""
    images.check_byte_count(size)
    return file.read(size)


def cannot_open(error: Exception) -> BadImage:
    return BadImage(f"cannot open the photo: {reason(error)}")


def is_hidden(name: str) -> bool:
    """Hidden files and folders hold thumbnails and macOS's `._` companions, not photos."""
    return name.startswith(".") and name != ".."


def is_photo(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES and not is_hidden(name)


def existing_spelling(name: str, folder: str | Path) -> str:
    """macOS and Linux keep the same Vietnamese name in different Unicode forms."""
    forms = name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return next((form for form in forms if os.path.lexists(Path(folder, form))), name)


def find(sources: Iterable[str]) -> Iterator[str]:
    """Each folder's photos, at any depth and in name order; other sources as they are."""
    for source in sources:
        if Path(source).is_dir():
            # Loading an unreadable folder fails too, so it is reported like a broken photo.
            yield from (str(Path(path)) for path, _ in walk(source, in_order=True))
        else:
            yield source


def walk(
    folder: str, in_order: bool = False, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, OSError | None]]:
    """Each photo's path, and each unreadable folder's with its error. Follows links.

    Unless `in_order`, no listing is held, however large the folder.
    """
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        with os.scandir(folder) as listing:
            for entry in sorted(listing, key=_files_first) if in_order else listing:
                if is_hidden(entry.name):
                    continue
                if _is_folder(entry):
                    yield from walk(entry.path, in_order, (*above, real))
                # A broken link counts, so that it is reported. A pipe would block for ever.
                elif is_photo(entry.name) and (entry.is_symlink() or entry.is_file()):
                    yield entry.path, None
    except OSError as error:
        yield folder, error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere we may go
        return False


def _files_first(entry: os.DirEntry[str]) -> tuple[bool, str]:
    return _is_folder(entry), entry.name
