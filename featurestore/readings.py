"""A reading's record, which holds its lines column by column."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import lru_cache, partial
from itertools import accumulate, chain, compress
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from featurestore.codec import CHECKSUM_SIZE, check_seal, check_seals, damaged, seal, text_bytes
from featurestore.records import Box, Line, Reading, Rgb

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

KIND = b"R\0\0\0"  # padded, which aligns the confidences

_HEADER = struct.Struct("<4s3I")  # kind, width, height, number of lines
_POINT, _COLOUR = struct.Struct("<2i"), struct.Struct("3B")
_CONFIDENCES = CHECKSUM_SIZE + _HEADER.size
# Where the later columns start, in bytes per line.
_BOXES, _COLOURS, _TEXTS = 8, 40, 46
# NUL parts the texts, so a text's own NUL is written in two bytes that UTF-8 never uses.
_NUL, _ESCAPED_NUL = b"\0", b"\xc0\x80"
_ABSENT = Reading(0, 0, ())
_set_text, _set_box, _set_confidence, _set_ink, _set_ground = (
    getattr(Line, field.name).__set__ for field in fields(Line)
)


class Columns(Struct, frozen=True, eq=False, gc=False):
    """A `Reading` without an object per line. The arrays are read-only views of its record."""

    width: int
    height: int
    texts: list[str]
    confidences: "NDArray[np.float64]"  # lines
    boxes: "NDArray[np.int32]"  # lines, 4 corners, x and y
    colours: "NDArray[np.uint8]"  # lines, text and background, RGB


class Table(Struct, frozen=True, eq=False, gc=False):
    """Several readings' `Columns`, end to end. Photo `i` has the rows `starts[i]:starts[i + 1]`."""

    starts: list[int]
    sizes: "NDArray[np.uint32]"  # photos, width and height; zeros for one that is not stored
    texts: list[str]
    confidences: "NDArray[np.float64]"
    boxes: "NDArray[np.int32]"
    colours: "NDArray[np.uint8]"


def is_reading(record: bytes) -> bool:
    return record.startswith(KIND, CHECKSUM_SIZE)


def pack_reading(key: bytes, reading: Reading) -> bytes:
    lines = reading.lines
    try:
        parts = [
            _HEADER.pack(KIND, reading.width, reading.height, len(lines)),
            struct.pack(f"<{len(lines)}d", *[line.confidence for line in lines]),
        ]
        for a, b, c, d in (line.box for line in lines):
            parts += _POINT.pack(*a), _POINT.pack(*b), _POINT.pack(*c), _POINT.pack(*d)
        for line in lines:
            parts += _COLOUR.pack(*line.text_colour), _COLOUR.pack(*line.background_colour)
    except struct.error as error:
        raise ValueError(f"cannot store a size, box or colour of the reading: {error}") from error
    texts = _NUL.join(text_bytes(line.text).replace(_NUL, _ESCAPED_NUL) for line in lines)
    return seal(key, b"".join(parts) + texts)


def unpack_columns(key: bytes, record: bytes) -> Columns:
    width, height, texts = _open(key, record)
    arrays = _array_maker(len(texts))(record, _CONFIDENCES)
    return Columns(width, height, texts, arrays["confidences"], arrays["boxes"], arrays["colours"])


def unpack_table(keys: Sequence[bytes], found: Sequence[bytes | None]) -> Table:
    """Takes each step once for all the photos: a small record costs mostly calls."""
    import numpy as np

    records = cast(Sequence[bytes], found)
    if not all(found):
        pairs = zip(keys, found, strict=True)
        records = [pack_reading(key, _ABSENT) if own is None else own for key, own in pairs]
    check_seals(keys, records)
    try:
        headers = b"".join([record[CHECKSUM_SIZE:_CONFIDENCES] for record in records])
        numbers = np.ndarray((len(records), 4), "<u4", headers)
        counts = numbers[numbers[:, 0] == int.from_bytes(KIND, "little"), 3].tolist()
        layouts = list(map(_splitter, counts))
        tails = [record[own.size :] for record, own in zip(records, layouts, strict=True)]
        parts = list(chain.from_iterable(map(struct.Struct.unpack_from, layouts, records)))
        texts = _NUL.join(compress(tails, counts)).decode().split("\0") if any(counts) else []
    except UnicodeDecodeError:
        texts = []
    except (struct.error, TypeError, ValueError):
        for key, record in zip(keys, records, strict=True):
            _open(key, record)  # names the one at fault
        raise
    if len(texts) != sum(counts):  # unusual characters, or a fault
        texts = [text for _, _, own in map(_open, keys, records) for text in own]
    arrays = [
        np.ndarray(shape, kind, b"".join(parts[column::3]))
        for column, (_, kind, shape) in enumerate(_layout(len(texts)))
    ]
    return Table(list(accumulate(counts, initial=0)), numbers[:, 1:3], texts, *arrays)


@lru_cache(maxsize=1024)
def _splitter(count: int) -> struct.Struct:
    """Cuts out the three columns of numbers. The texts follow."""
    widths = _BOXES, _COLOURS - _BOXES, _TEXTS - _COLOURS
    return struct.Struct(f"{_CONFIDENCES}x" + "".join(f"{count * width}s" for width in widths))


def unpack_reading(key: bytes, record: bytes) -> Reading:
    width, height, texts = _open(key, record)
    count, numbers = len(texts), record[_CONFIDENCES:]
    confidences = struct.unpack_from(f"<{count}d", numbers)
    points = _POINT.iter_unpack(numbers[count * _BOXES : count * _COLOURS])
    colours = _COLOUR.iter_unpack(numbers[count * _COLOURS : count * _TEXTS])
    boxes = zip(points, points, points, points, strict=True)
    return Reading(width, height, tuple(map(_line, texts, boxes, confidences, colours, colours)))


def _line(text: str, box: Box, confidence: float, ink: Rgb, ground: Rgb) -> Line:
    """`Line(...)`, which as a frozen class takes twice as long to look up and set its slots."""
    line = object.__new__(Line)
    _set_text(line, text)
    _set_box(line, box)
    _set_confidence(line, confidence)
    _set_ink(line, ink)
    _set_ground(line, ground)
    return line


def _open(key: bytes, record: bytes) -> tuple[int, int, list[str]]:
    """The width, height and texts of a record that is sound and whole."""
    check_seal(key, record)
    try:
        kind, width, height, count = _HEADER.unpack_from(record, CHECKSUM_SIZE)
        if kind != KIND:
            raise damaged(key, "is not a reading")
        start = _CONFIDENCES + count * _TEXTS
        try:
            texts = record[start:].decode().split("\0") if count else []
        except UnicodeDecodeError:
            parts = (part.replace(_ESCAPED_NUL, _NUL) for part in record[start:].split(_NUL))
            texts = [part.decode(errors="surrogatepass") for part in parts]
    except (struct.error, UnicodeDecodeError) as error:
        raise damaged(key, "does not parse") from error
    if len(texts) != count or start > len(record):
        raise damaged(key, "does not parse")
    return width, height, texts


@lru_cache(maxsize=1024)
def _array_maker(count: int) -> Callable[[bytes, int], "NDArray[Any]"]:
    """Views the columns as one structure: taking its fields is quicker than making each array."""
    import numpy as np  # here, as `signqa --help` imports this module

    make: Callable[..., NDArray[Any]] = np.ndarray
    return partial(make, (), np.dtype(_layout(count)))


def _layout(count: int) -> list[tuple[str, str, tuple[int, ...]]]:
    return [
        ("confidences", "<f8", (count,)),
        ("boxes", "<i4", (count, 4, 2)),
        ("colours", "u1", (count, 2, 3)),
    ]
