"""Reads fastText's `.bin`, `.vec` and `.vec.gz` files.

fastText's own loader holds the whole model in memory, and does not check for the file's end.
"""

import gzip
import mmap
import struct
import zlib
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from signqa.captioning.vectors import WordVectors
from signqa.errors import SignqaError

_MAGIC, _GZIP = struct.pack("<i", 793712314), b"\x1f\x8b"
# The shortest and longest n-gram among the training options; entries, words and pruned buckets.
_HEADER = struct.Struct("<44x2i12x2i12xq")
_ENTRY_TAIL = 10  # a word's closing zero, its count and its type
_MATRIX = struct.Struct("<?2q")


def read_vectors(path: Path) -> WordVectors:
    with path.open("rb") as file:
        start = file.read(len(_MAGIC))
    try:
        return _binary(path) if start == _MAGIC else _text(path, start.startswith(_GZIP))
    except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise SignqaError(f"cannot read the vectors in {path}: {error}") from error


def _binary(path: Path) -> WordVectors:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    shortest, longest, entries, known, pruned = _HEADER.unpack_from(data)
    words, place = [], _HEADER.size
    for _ in range(entries):
        if (end := data.find(b"\0", place)) < 0:
            raise ValueError("it is cut short")
        words.append(data[place:end])
        place = end + _ENTRY_TAIL
    quantised, count, width = _MATRIX.unpack_from(data, place + 8 * max(pruned, 0))
    if quantised:
        raise ValueError("it is quantised: give the .bin or the .vec")
    place += _MATRIX.size
    if place + 4 * count * width > len(data):
        raise ValueError("it is cut short")
    rows = np.frombuffer(data, "<f4", count * width, place).reshape(count, width)
    return WordVectors.of(words[:known], rows, (shortest, longest))


def _text(path: Path, packed: bool) -> WordVectors:
    words, rows = [], []
    with gzip.open(path) if packed else path.open("rb") as file:
        header = file.readline(100).removeprefix(BOM_UTF8)
        if header.startswith(_MAGIC):
            raise ValueError("unpack it first")
        if len(header.split()) != 2 or not b"".join(header.split()).isdigit():
            raise ValueError("its first line is not the number of words and their width")
        count, width = map(int, header.split())
        for number, line in enumerate(file, 2):
            if not line.strip():
                continue
            word, *values = line.split()
            if len(values) != width:
                raise ValueError(f"line {number} has {len(values)} numbers, not {width}")
            words.append(word)
            rows.append(np.array(values, np.float16))
    if not rows or len(rows) != count:
        raise ValueError(f"it has {len(rows)} words, but its first line says {count}")
    if not np.isfinite(matrix := np.stack(rows)).all():
        raise ValueError("it has NaN or infinite numbers")
    return WordVectors.of(words, matrix)
