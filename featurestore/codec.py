"""The bytes of keys and records, as `docs/store.md` describes them."""

import re
import struct
import zlib

from featurestore.errors import DamagedRecord
from featurestore.records import Line, Reading

FORMAT_VERSION = 1

_IMAGE_ID = re.compile("[0-9a-fA-F]{64}")
_ID_SIZE = 32
_CHECKSUM = struct.Struct("<I")
_PHOTO = struct.Struct("<III")  # width, height, number of lines
# The confidence is a double so that a stored reading answers exactly as a fresh one does.
_LINE = struct.Struct("<8id6BI")  # box, confidence, two colours, size of the text


def is_image_id(text: str) -> bool:
    """Whether `text` has the form of a SHA-256 in hex."""
    return _IMAGE_ID.fullmatch(text) is not None


def make_key(image_id: str, fingerprint: str = "") -> bytes:
    """The photo comes first, so without a fingerprint this is the prefix of all its keys."""
    if not is_image_id(image_id):
        raise ValueError(f"not an image id: {image_id!r}")
    return bytes.fromhex(image_id + fingerprint)


def split_key(key: bytes) -> tuple[str, str]:
    """The image id and the fingerprint."""
    return key[:_ID_SIZE].hex(), key[_ID_SIZE:].hex()


def pack_reading(key: bytes, reading: Reading) -> bytes:
    parts = [_PHOTO.pack(reading.width, reading.height, len(reading.lines))]
    for line in reading.lines:
        text = line.text.encode()
        corners = (value for corner in line.box for value in corner)
        colours = (*line.text_colour, *line.background_colour)
        parts += _LINE.pack(*corners, line.confidence, *colours, len(text)), text
    body = b"".join(parts)
    return _checksum(key, body) + body


def unpack_reading(key: bytes, record: bytes) -> Reading:
    body = record[_CHECKSUM.size :]
    if record[: _CHECKSUM.size] != _checksum(key, body):
        raise _damaged(key, "fails its checksum")
    try:
        return _parse_reading(body)
    except (struct.error, ValueError) as error:
        raise _damaged(key, "does not parse") from error


def _parse_reading(body: bytes) -> Reading:
    width, height, count = _PHOTO.unpack_from(body)
    offset, lines = _PHOTO.size, []
    for _ in range(count):
        fields = _LINE.unpack_from(body, offset)
        start = offset + _LINE.size
        offset = start + fields[15]
        box = fields[0:2], fields[2:4], fields[4:6], fields[6:8]
        lines.append(Line(body[start:offset].decode(), box, fields[8], fields[9:12], fields[12:15]))
    if offset != len(body):
        raise ValueError("the lines do not fill the record")
    return Reading(width, height, tuple(lines))


def _checksum(key: bytes, body: bytes) -> bytes:
    # Covering the key stops a damaged key from passing one photo's text off as another's.
    return _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(key)))


def _damaged(key: bytes, reason: str) -> DamagedRecord:
    image_id, fingerprint = split_key(key)
    return DamagedRecord(f"the record of photo {image_id} by model {fingerprint[:12]} {reason}")
