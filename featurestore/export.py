"""The store's features as a table, a row per photo and model."""

import base64
import json
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurestore.codec import make_key, unpack_arrays
from featurestore.readings import Columns, is_reading, unpack_columns
from featurestore.store import FeatureStore
from featurestore.verify import noting_damage

if TYPE_CHECKING:
    from pyarrow import RecordBatch

Row = dict[str, Any]

_GROUP_ROWS, _GROUP_BYTES = 16384, 64 << 20
# Rows turn into columns this many at a time: more would keep the garbage collector busy.
_CHUNK_ROWS = 32


def rows(
    store: FeatureStore, image_ids: Iterable[str], roles: Collection[str], damaged: list[str]
) -> Iterator[Row]:
    """Of these roles, or of all if none is given. Unreadable records are noted in `damaged`."""
    for image_id in image_ids:
        sources = store.sources_of(image_id)
        for model, role in store.models_of(image_id).items():
            key = make_key(image_id, model)
            record = None if roles and role not in roles else store.database.large_record(key)
            if record is None:
                continue
            with noting_damage(damaged):
                yield {
                    "image_id": image_id,
                    "names": [_printable(source.name) for source in sources],
                    "locations": [_printable(source.location) for source in sources],
                    "model": model,
                    "role": role,
                    **_feature_columns(key, record),
                }


def write_jsonl(table: Iterable[Row], path: Path) -> int:
    """Returns the number of rows. An array's bytes become base64."""
    count = 0
    with path.open("w", encoding="utf-8") as file:
        for row in table:
            file.write(json.dumps(row, ensure_ascii=False, default=_base64) + "\n")
            count += 1
    return count


def write_parquet(table: Iterable[Row], path: Path) -> int:
    """Returns the number of rows."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    text, numbers = pa.string(), pa.list_(pa.int32())
    line = {"text": text, "box": pa.list_(numbers), "confidence": pa.float64()}
    line |= {"text_colour": numbers, "background_colour": numbers}
    array = {"name": text, "dtype": text, "shape": pa.list_(pa.int64()), "data": pa.binary()}
    schema = pa.schema(
        {"image_id": text, "names": pa.list_(text), "locations": pa.list_(text)}
        | {"model": text, "role": text, "width": pa.int32(), "height": pa.int32()}
        | {"lines": pa.list_(pa.struct(line)), "arrays": pa.list_(pa.struct(array))}
    )
    source, count = iter(table), 0
    chunks = iter(lambda: list(islice(source, _CHUNK_ROWS)), [])
    with path.open("wb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        for group in _groups(pa.RecordBatch.from_pylist(chunk, schema) for chunk in chunks):
            writer.write_table(pa.Table.from_batches(group))
            count += sum(map(len, group))
    return count


def _feature_columns(key: bytes, record: bytes) -> Row:
    if is_reading(record):
        columns = unpack_columns(key, record)
        return {"width": columns.width, "height": columns.height, "lines": _lines(columns)}
    return {
        "arrays": [
            {"name": name, "dtype": array.dtype.str, "shape": array.shape, "data": array.tobytes()}
            for name, array in unpack_arrays(key, record).items()
        ]
    }


def _lines(columns: Columns) -> list[Row]:
    numbers = columns.boxes.tolist(), columns.confidences.tolist(), columns.colours.tolist()
    return [
        {
            "text": _printable(text),
            "box": box,
            "confidence": confidence,
            "text_colour": ink,
            "background_colour": ground,
        }
        for text, box, confidence, (ink, ground) in zip(columns.texts, *numbers, strict=True)
    ]


def _groups(chunks: Iterable["RecordBatch"]) -> Iterator[list["RecordBatch"]]:
    group, size = [], 0
    for chunk in chunks:
        group.append(chunk)
        size += chunk.get_total_buffer_size()
        if len(group) * _CHUNK_ROWS >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
