"""A shard's bytes: a header, an index, and a `Batch`."""

import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Self

from featurestore.batch import Batch
from featurestore.errors import DamagedRecord, UnsupportedFormat

VERSION = 1
_MAGIC = b"SQSH"
_HEADER = struct.Struct("<4sIIQ")  # magic, version, size of the index, size of the batch
_FIRST_READ = 16 << 10  # holds the index of most shards


@dataclass(frozen=True)
class Index:
    """What a shard holds, so that a rerun need not download the features."""

    features: list[list[str]]  # image id, fingerprint
    sources: list[list[str]]  # image id, name, location, stamp

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls(
            [[record.image_id, record.fingerprint] for record in batch.records],
            [[image_id, *astuple(source)] for image_id, source in batch.sources],
        )


def pack(batch: Batch) -> bytes:
    index, body = zlib.compress(json.dumps(vars(Index.of(batch))).encode()), batch.to_bytes()
    return b"".join([_HEADER.pack(_MAGIC, VERSION, len(index), len(body)), index, body])


def read_index(read: Callable[[int], bytes], size: int) -> Index:
    """From the start of a shard of `size` bytes, which `read` reads on from."""
    data = read(min(size, _FIRST_READ))
    end = _index_end(data, size)
    if end > len(data):
        data += read(end - len(data))
    try:
        return Index(**json.loads(zlib.decompress(data[_HEADER.size : end])))
    except zlib.error as error:
        raise DamagedRecord("its index fails its checksum") from error


def read_batch(read: Callable[[int], bytes], size: int) -> Batch:
    return read_whole(read, size)[1]


def read_whole(read: Callable[[int], bytes], size: int) -> tuple[bytes, Batch]:
    """The shard's bytes, and the batch in them."""
    data = read(size)
    return data, Batch.from_bytes(data[_index_end(data, size) :])


def _index_end(start: bytes, size: int) -> int:
    if len(start) < _HEADER.size or not start.startswith(_MAGIC):
        raise DamagedRecord("it does not start as a shard does")
    _, version, index_size, batch_size = _HEADER.unpack_from(start)
    if version > VERSION:
        raise UnsupportedFormat.newer("it", version, VERSION)
    if version != VERSION or _HEADER.size + index_size + batch_size != size:
        raise DamagedRecord("its header has a wrong format or size")
    return _HEADER.size + int(index_size)
