"""Lists the photos in `.npy` files, folders of them, and VinVL's TSV files."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from featurestore.importing.found import BadFeatureFile, Found
from featurestore.importing.layouts import read_dictionary
from featurestore.importing.unpickling import read_npy

MAX_BYTES = 64 << 20  # of one photo's file or row
_MAX_NAME = 200  # bytes
_NPY, _TSV = ".npy", ".tsv"


class Entry(NamedTuple):
    """One photo's features, not yet read. `place` finds them for the user."""

    place: str
    name: str
    read: Callable[[], list[Found]]  # raises `BadFeatureFile` or `OSError`


class _Object(msgspec.Struct):
    rect: list[float]
    feature: bytes  # base64
    label: str | int = msgspec.field(name="class", default="")
    conf: float = 1.0
    attributes: list[str] = []
    attr_scores: list[float] = []


class _Row(msgspec.Struct):
    objects: list[_Object]


def feature_files(source: Path) -> list[Path]:
    """A folder's files at any depth, in name order. Raises if there is none."""
    if source.is_dir():
        found: list[Path] = []
        seen = set()
        for folder, folders, names in os.walk(source, onerror=_fail, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:  # a link may lead back up
                folders.clear()
                continue
            seen.add(real)
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += (Path(folder, name) for name in names if not name.startswith("."))
    else:
        source.stat()
        found = [source]
    # A broken link counts, so that it is reported. A pipe would block for ever.
    found = [
        x for x in found if x.suffix.lower() in (_NPY, _TSV) and (x.is_file() or not x.exists())
    ]
    if not found:
        raise BadFeatureFile(f"it is neither a {_NPY} or {_TSV} file, nor a folder with any")
    return sorted(found)


def entries(file: Path) -> Iterator[Entry]:
    if file.suffix.lower() == _NPY:
        yield Entry(str(file), file.stem, partial(_read_npy, file))
        return
    try:
        yield from _rows(file)
    except (BadFeatureFile, OSError) as error:
        yield Entry(str(file), "", partial(_fail, error))


def _fail(error: Exception) -> list[Found]:
    raise error


def _read_npy(file: Path) -> list[Found]:
    if file.stat().st_size > MAX_BYTES:
        raise BadFeatureFile(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    return read_dictionary(read_npy(file.read_bytes()))


def _rows(file: Path) -> Iterator[Entry]:
    count = 0
    with file.open("rb") as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_BYTES), b""), 1):
            if len(line) == MAX_BYTES:
                raise BadFeatureFile(f"line {number} passes the limit of {MAX_BYTES >> 20} MiB")
            if not (line := line.removeprefix(BOM_UTF8).rstrip()):
                continue
            key, row = map(_unquoted, line.partition(b"\t")[::2])
            if not count and b'"objects"' not in row and b'"rect"' not in row:
                raise BadFeatureFile("it is not VinVL's TSV, with a name, a tab and JSON a line")
            name, count = key.decode(errors="surrogateescape"), count + 1
            yield Entry(f"{file}: line {number}", name, partial(_read_row, key, row))
    if not count:
        raise BadFeatureFile("it is empty")


def _unquoted(cell: bytes) -> bytes:
    """pandas and spreadsheets quote a cell that has quotes in it."""
    cell = cell.strip()
    return cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell


def _read_row(key: bytes, row: bytes) -> list[Found]:
    if not 0 < len(key) <= _MAX_NAME or b"\0" in key:
        raise BadFeatureFile(f"it must start with a name of up to {_MAX_NAME} bytes, and a tab")
    try:
        found: _Row | list[_Object] = msgspec.json.decode(row, type=_Row | list[_Object])
        objects = found.objects if isinstance(found, _Row) else found
        features = [np.frombuffer(item.feature, "<f4") for item in objects]
        attributes = [
            dict(zip(x.attributes, x.attr_scores or [1.0] * len(x.attributes), strict=True))
            for x in objects
        ]
    except (ValueError, RecursionError) as error:
        raise BadFeatureFile(f"it is not a row of VinVL's objects: {error}") from error
    return read_dictionary(
        {
            "region_features": features,
            "region_boxes": [item.rect for item in objects],
            "object_list": [str(item.label) for item in objects],
            "attr_list": attributes,
            "region_scores": [item.conf for item in objects],
        }
    )
