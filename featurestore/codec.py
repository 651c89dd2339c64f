"""The bytes of keys and values, as `docs/store.md` describes them."""

import math
import re
from binascii import unhexlify
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import DecodeError
from msgspec.msgpack import Decoder, encode
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from featurestore.errors import DamagedRecord
from featurestore.records import Source

if TYPE_CHECKING:
    from numpy.typing import NDArray

Value = TypeVar("Value")
Arrays = dict[str, "NDArray[Any]"]
PackedSource = tuple[str, bytes, bytes, bytes]  # image id, name, location, stamp

FORMAT_VERSION = 1
ID_SIZE = 32
CHECKSUM_SIZE = 8
ARRAYS = b"A"

_IMAGE_ID = re.compile("[0-9a-fA-F]{64}")
_BODY = CHECKSUM_SIZE + 1  # after the checksum and the kind
_HEADER = _BODY + 4  # after the size of the arrays' header
_ALIGNMENT = 16
_SHORT = 4096
_NUMBER_TYPE = re.compile("[<>|][biuf][0-9]+")
_ARRAY_HEADER = Decoder(list[tuple[str, str, tuple[int, ...]]])


def is_image_id(text: str) -> bool:
    """Whether `text` has the form of a SHA-256 in hex."""
    return _IMAGE_ID.fullmatch(text) is not None


def make_key(image_id: str, fingerprint: str = "") -> bytes:
    """The photo comes first, so without a fingerprint this is the prefix of all its keys."""
    if len(image_id) != 2 * ID_SIZE:
        raise ValueError(f"not an image id: {image_id!r}")
    return unhexlify(image_id + fingerprint)  # which refuses anything but hex digits


def make_keys(image_ids: Sequence[str], fingerprint: str) -> list[bytes]:
    if not set(map(len, image_ids)) <= {2 * ID_SIZE}:
        return [make_key(image_id) for image_id in image_ids]  # which raises
    model = unhexlify(fingerprint)
    return [photo + model for photo in map(unhexlify, image_ids)]


def split_key(key: bytes) -> tuple[str, str]:
    """The image id and the fingerprint."""
    return key[:ID_SIZE].hex(), key[ID_SIZE:].hex()


def seal(key: bytes, body: bytes) -> bytes:
    """Covering the key stops a damaged key from passing one photo's text off as another's."""
    return xxh3_64_digest(body, xxh3_64_intdigest(key)) + body


def check_seal(key: bytes, value: bytes) -> None:
    # A short body is copied sooner than a view of it is made.
    body = (value if len(value) < _SHORT else memoryview(value))[CHECKSUM_SIZE:]
    if not value.startswith(xxh3_64_digest(body, xxh3_64_intdigest(key))):
        raise damaged(key, "fails its checksum")


def is_sealed(key: bytes, value: bytes) -> bool:
    try:
        check_seal(key, value)
    except DamagedRecord:
        return False
    return True


def check_seals(keys: Sequence[bytes], values: Sequence[bytes]) -> None:
    """For many short values, without a Python call for each."""
    bodies = map(itemgetter(slice(CHECKSUM_SIZE, None)), values)  # each is freed for the next
    sums = map(xxh3_64_digest, bodies, map(xxh3_64_intdigest, keys))
    if not all(map(bytes.startswith, values, sums)):
        for key, value in zip(keys, values, strict=True):
            check_seal(key, value)


def unseal(key: bytes, value: bytes) -> memoryview:
    check_seal(key, value)
    return memoryview(value)[CHECKSUM_SIZE:]


def pack(key: bytes, value: object) -> bytes:
    return seal(key, encode(value))


def unpack(key: bytes, value: bytes, decoder: Decoder[Value]) -> Value:
    try:
        return decoder.decode(unseal(key, value))
    except (DecodeError, ValueError) as error:
        raise damaged(key, "does not parse") from error


def pack_arrays(key: bytes, arrays: Mapping[str, "NDArray[Any]"]) -> bytes:
    for name, array in arrays.items():
        if not _NUMBER_TYPE.fullmatch(array.dtype.str):
            raise ValueError(f"the array {name!r} holds {array.dtype}, not numbers")
    header = encode([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    parts, end = [ARRAYS, len(header).to_bytes(4, "little"), header], _HEADER + len(header)
    for array in arrays.values():
        padding = -end % _ALIGNMENT
        parts += bytes(padding), array.tobytes()
        end += padding + array.nbytes
    return seal(key, b"".join(parts))


def unpack_arrays(key: bytes, record: bytes) -> Arrays:
    """Read-only views of `record`."""
    import numpy as np  # here, as `signqa --help` imports this module

    check_seal(key, record)
    if record[CHECKSUM_SIZE:_BODY] != ARRAYS:
        raise damaged(key, "holds no arrays")
    end = _HEADER + int.from_bytes(record[_BODY:_HEADER], "little")
    try:
        layout = _array_layout(record[_HEADER:end])
        return {name: np.ndarray(shape, dtype, record, at) for name, shape, dtype, at in layout}
    except (DecodeError, TypeError, ValueError) as error:
        raise damaged(key, "does not parse") from error


@lru_cache(maxsize=1024)
def _array_layout(header: bytes) -> list[tuple[str, tuple[int, ...], Any, int]]:
    """Each array's name, shape, type and offset. A model's records have few different headers."""
    import numpy as np

    layout, end = [], _HEADER + len(header)
    for name, kind, shape in _ARRAY_HEADER.decode(header):
        if not _NUMBER_TYPE.fullmatch(kind):  # an object type would make pointers of the bytes
            raise TypeError(kind)
        dtype, start = np.dtype(kind), end + -end % _ALIGNMENT
        layout.append((name, shape, dtype, start))
        end = start + math.prod(shape) * dtype.itemsize
    return layout


def text_bytes(text: str) -> bytes:
    """UTF-8 that also takes the lone surrogates of file names in other encodings."""
    return text.encode(errors="surrogatepass")


def pack_source(image_id: str, source: Source) -> PackedSource:
    return image_id, text_bytes(source.name), text_bytes(source.location), text_bytes(source.stamp)


def unpack_source(packed: PackedSource) -> tuple[str, Source]:
    return packed[0], Source(*[field.decode(errors="surrogatepass") for field in packed[1:]])


def damaged(key: bytes, reason: str) -> DamagedRecord:
    image_id, fingerprint = split_key(key)
    owner = f"of photo {image_id}" if len(key) >= ID_SIZE else f"under the key {key.hex()}"
    model = f" by model {fingerprint[:12]}" if fingerprint else ""
    return DamagedRecord(f"the record {owner}{model} {reason}")
