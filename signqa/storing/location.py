"""Takes the place where a photo was taken out of its file, without encoding the pixels again.

JPEG and PNG are rebuilt from the parts that draw the picture. The other formats are full of
offsets, so their location is overwritten where it lies.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import ExifTags, Image

_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# JFIF, the ICC profile and Adobe's segment say what the colours mean.
_JPEG_KEPT = re.compile(rb"\xff(?:[\xc0-\xdf]|\xe0..JFIF|\xe2..ICC_PROFILE|\xee..Adobe)", re.DOTALL)
_PNG_KEPT = {b"PLTE", b"IDAT", b"IEND", b"tRNS", b"iCCP", b"sRGB", b"gAMA", b"cHRM"}
_PNG_HEADER_END = 33
_BOXES_KEPT = {b"ftyp", b"meta", b"mini", b"mdat", b"moov"}

_TIFF_HEADER = re.compile(rb"II[*+]\0|MM\0[*+]")
_TIFF_TYPE_BYTES = (0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8)
_TIFF_CAPTIONS = (ExifTags.Base.IPTCNAA, ExifTags.Base.ImageResources)  # these name the town
_MAX_TIFF_ENTRIES = 20_000
_XMP = re.compile(rb"<(x:x[ma]pmeta|rdf:RDF)\b.*?(?:(</\1>)|\Z)", re.DOTALL)
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)(\d)')


def rebuilt_jpeg(data: bytes, orientation: int) -> bytes:
    """Ends with the first picture: phones append videos, which have a location of their own."""
    parts, position = [data[:2]], 2
    if orientation != 1:
        exif = _exif(orientation)
        parts.append(b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif)
    while marker := _JPEG_MARKER.search(data, position):
        parts.append(data[position : marker.start()])
        if marker[0] == b"\xff\xd9":
            return b"".join([*parts, marker[0]])
        position = marker.end() + max(2, int.from_bytes(data[marker.end() : marker.end() + 2]))
        if _JPEG_KEPT.match(data, marker.start()):
            parts.append(data[marker.start() : position])
    return b"".join([*parts, data[position:]])


def rebuilt_png(data: bytes, orientation: int) -> bytes:
    parts, position = [data[:_PNG_HEADER_END]], _PNG_HEADER_END
    if orientation != 1:
        chunk = b"eXIf" + _exif(orientation).removeprefix(b"Exif\0\0")
        parts.append((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4))
    kind = b""
    while position < len(data) and kind != b"IEND":
        start, kind = position, data[position + 4 : position + 8]
        position += 12 + int.from_bytes(data[start : start + 4])
        if kind in _PNG_KEPT:
            parts.append(data[start:position])
    return b"".join(parts)


def overwritten(data: bytes, exif_bytes: int) -> bytes:
    """A file of the same length, for TIFF and the formats that embed EXIF and XMP as they are."""
    result = bytearray(data)
    spans = [*_extra_boxes(data), *_tiff_locations(data, exif_bytes)]
    reached = 0
    for start, end in sorted(spans):
        start, end = max(start, reached), min(end, len(data))
        if start < end:
            result[start:end], reached = bytes(end - start), end
    for packet in _XMP.finditer(data):
        if packet[2]:
            turn = _XMP_ORIENTATION.search(packet[0])
            blank = b'<x tiff:Orientation="%s"/>' % turn[1] if turn else b"<x/>"
            result[packet.start() : packet.end()] = blank.ljust(len(packet[0]))
    return bytes(result)


def _exif(orientation: int) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def _extra_boxes(data: bytes) -> Iterator[tuple[int, int]]:
    """What a HEIC or AVIF file carries beside its pictures, such as a motion photo's video."""
    position = 0
    while data[4:8] == b"ftyp" and position + 16 <= len(data):
        size, kind, long_size = struct.unpack_from(">I4sQ", data, position)
        header, size = (16, long_size) if size == 1 else (8, size or len(data) - position)
        if kind not in _BOXES_KEPT:
            yield position + header, position + size
        position += max(size, header)


def _tiff_locations(data: bytes, exif_bytes: int) -> Iterator[tuple[int, int]]:
    """Each GPS directory and its values. EXIF is a TIFF structure, whatever the container."""
    allowance = iter(range(_MAX_TIFF_ENTRIES))  # directories can form loops
    for header, _ in zip(_TIFF_HEADER.finditer(data), allowance, strict=False):
        with suppress(struct.error, IndexError, OverflowError):  # pixels that look like a header
            for start, end in _Tiff(data, header.start(), allowance).locations():
                yield start, min(end, header.start() + exif_bytes)


class _Tiff:
    def __init__(self, data: bytes, base: int, allowance: Iterator[int]) -> None:
        self._data, self._base, self._allowance = data, base, allowance
        self._order = "<" if data[base] == ord("I") else ">"
        big = b"+" in data[base : base + 4]
        self._count, self._word, self._width = ("Q", "Q", 8) if big else ("H", "I", 4)

    def locations(self) -> Iterator[tuple[int, int]]:
        (offset,) = self._read(self._word, self._base + self._width)
        while offset and next(self._allowance, None) is not None:
            entries, end = self._directory(offset)
            for tag, value, span in entries:
                if tag in _TIFF_CAPTIONS:
                    yield span
                elif tag == ExifTags.IFD.GPSInfo:
                    places, places_end = self._directory(value)
                    yield from (span for *_, span in places)
                    yield self._base + value, places_end
            (offset,) = self._read(self._word, end)

    def _directory(self, offset: int) -> tuple[list[tuple[int, int, tuple[int, int]]], int]:
        """Each entry's tag, last field and the place of its value; and where the entries end."""
        (count,) = self._read(self._count, self._base + offset)
        position = self._base + offset + struct.calcsize(self._count)
        entries = []
        for _ in zip(range(count), self._allowance, strict=False):
            tag, kind, length, value = self._read(f"HH2{self._word}", position)
            position += 4 + 2 * self._width
            size = length * _TIFF_TYPE_BYTES[kind]
            start = self._base + value if size > self._width else position - self._width
            entries.append((tag, value, (start, start + size)))
        return entries, position

    def _read(self, layout: str, position: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self._data, position)
