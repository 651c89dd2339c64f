"""The photos in tar and zip archives, as Linux, Windows and macOS write them."""

import io
import posixpath
import re
import struct
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Self

from signqa import photos
from signqa.errors import BadImage, reason
from signqa.precompute import files
from signqa.precompute.files import Entry, Failure

_SUFFIX = r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|bz2|xz))"
_ARCHIVE = re.compile(rf"{_SUFFIX}\Z", re.IGNORECASE)
_MEMBER = re.compile(rf"(.*?{_SUFFIX})!/", re.IGNORECASE | re.DOTALL)
_UTF8_FLAG, _ENCRYPTED_FLAG, _UNICODE_PATH_FIELD = 0x800, 0x1, 0x7075
_SAMPLE_PHOTOS, _SAMPLE_BYTES = 20, 8 << 20


def is_archive(location: str) -> bool:
    return _ARCHIVE.search(location) is not None


def archive_of(location: str) -> str | None:
    """The archive, for the location of a member: `ARCHIVE!/MEMBER`."""
    return match[1] if (match := _MEMBER.match(location)) else None


def members(archive: str) -> Iterator[Entry | Failure]:
    """In the archive's own order. Damage ends the listing, with a `Failure`."""
    try:
        with files.open_file(archive) as file:
            yield from (_zip_members if _is_zip(archive) else _tar_members)(archive, file)
    except Exception as error:  # each format and compression fails in its own way
        yield Failure(archive, f"cannot read the archive: {reason(error)}")


def count(archive: str) -> int:
    """A tar has no index, so the count of a large one is estimated from its start."""
    if _is_zip(archive):
        return sum(1 for _ in members(archive))
    seen = 0
    try:
        with files.open_file(archive) as file:
            for seen, _ in enumerate(_tar_members(archive, file), 1):
                if seen > _SAMPLE_PHOTOS and (position := file.tell()) > _SAMPLE_BYTES:
                    return (seen - 1) * file.seek(0, io.SEEK_END) // position
    except Exception:  # `members` reports it
        return seen + 1
    return seen


def _is_zip(archive: str) -> bool:
    return archive.lower().endswith(".zip")


def _zip_members(archive: str, file: IO[bytes]) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as opened:
        for member in opened.infolist():
            if _is_photo(name := _zip_name(member)) and not member.is_dir():
                size, extract = member.file_size, partial(_open_zipped, opened, member)
                yield _entry(archive, name, f"{size}:{member.CRC}", size, extract)


def _open_zipped(opened: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise BadImage("cannot unpack the photo: it needs a password")
    return opened.open(member)


def _zip_name(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & _UTF8_FLAG:
        return _clean(member.orig_filename.encode())
    raw, extra = member.orig_filename.encode("cp437"), member.extra
    # WinRAR and 7-Zip keep the true name in a field of its own, with a checksum of the other.
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH_FIELD and extra[5:9] == struct.pack("<I", zlib.crc32(raw)):
            return _clean(extra[9 : 4 + size])
        extra = extra[4 + size :]
    return _clean(raw)


def _tar_members(archive: str, file: IO[bytes]) -> Iterator[Entry | Failure]:
    # A member's own time may be fixed for all, as in a reproducible build.
    stamp = files.stamp(archive)
    links = defaultdict(list)
    for name, member, extract in _scan_tar(file):
        if _is_photo(name):
            if member.isfile():
                yield _entry(archive, name, stamp, member.size, extract)
            elif member.islnk() or member.issym():
                folder = posixpath.dirname(name) if member.issym() else ""
                links[_tar_name(posixpath.join(folder, member.linkname))].append(name)
    if links:  # their photos have gone by, and a compressed file only reads forwards
        for target, member, extract in _scan_tar(file):
            if member.isfile():
                for name in links.pop(target, ()):
                    yield _entry(archive, name, stamp, member.size, extract)
    for names in links.values():
        for name in names:
            yield Failure(f"{archive}!/{name}", "it links to no file in the archive")


def _scan_tar(
    file: IO[bytes],
) -> Iterator[tuple[str, tarfile.TarInfo, Callable[[], IO[bytes] | None]]]:
    file.seek(0)
    try:
        opened = tarfile.open(fileobj=file, tarinfo=_StrictHeader, encoding="utf-8")  # noqa: SIM115
    except tarfile.ReadError as error:  # its message lists every compression that it tried
        raise tarfile.ReadError("it is not a tar file") from error
    with opened:
        while member := opened.next():
            opened.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
            yield _tar_name(member.name), member, partial(opened.extractfile, member)


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a cut or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError("it is damaged or truncated") from error


def _tar_name(name: str) -> str:
    return _clean(name.encode(errors="surrogateescape"))


def _clean(raw: bytes) -> str:
    # Neither format says so, but macOS writes UTF-8, and Vietnamese Windows its own code page.
    try:
        name = raw.decode()
    except UnicodeDecodeError:
        name = raw.decode("cp1258", "surrogateescape")
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")


def _is_photo(name: str) -> bool:
    *folders, file = name.split("/")
    return photos.is_photo(file) and not any(map(photos.is_hidden, folders))


def _entry(
    archive: str, name: str, stamp: str, size: int, extract: Callable[[], IO[bytes] | None]
) -> Entry:
    def unpack() -> bytes:
        try:
            with extract() or io.BytesIO() as member:
                return photos.read_within_limit(member, size)
        except BadImage:
            raise
        except Exception as error:
            raise BadImage(f"cannot unpack the photo: {reason(error)}") from error

    return Entry(name, f"{archive}!/{name}", stamp, unpack)
