"""The ways to name a photo, and finding photos on disk."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from signqa import images
from signqa.errors import BadImage

# A path, the file's bytes, or the id of a stored photo: a `str` of 64 hex digits.
Photo = str | os.PathLike[str] | bytes

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".webp"}
    | {".tif", ".tiff"}
)


def load(photo: Photo) -> bytes:
    """The bytes of a photo that is given as bytes or a path. Raises `BadImage`."""
    if isinstance(photo, bytes):
        return photo
    try:
        with Path(photo).open("rb") as file:
            # One byte past the limit is enough to refuse the file.
            data = file.read(images.MAX_BYTES + 1)
    except OSError as error:
        raise BadImage(f"cannot open the photo: {error.strerror}") from error
    except ValueError as error:  # a NUL in the name
        raise BadImage(f"cannot open the photo: {error}") from error
    images.check_byte_count(len(data))
    return data


def find(sources: Iterable[str]) -> Iterator[str]:
    """Each folder's photos, at any depth and in name order; other sources as they are."""
    for source in sources:
        if Path(source).is_dir():
            yield from _walk(source)
        else:
            yield source


def _walk(root: str) -> Iterator[str]:
    unreadable: list[OSError] = []
    # Hidden entries hold thumbnails and macOS's `._` companions, not photos.
    for folder, subfolders, names in os.walk(root, onerror=unreadable.append):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names)):
            if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
                yield str(path)
    # Loading these fails for the same reason, so each is reported like a broken photo.
    yield from (error.filename for error in unreadable)
