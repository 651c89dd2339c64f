from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from msgspec.msgpack import encode

from featurestore.batch import Batch
from featurestore.codec import make_key, pack_arrays, seal, unpack_arrays
from featurestore.errors import DamagedRecord, UnsupportedFormat
from featurestore.readings import pack_reading, unpack_columns, unpack_reading, unpack_table
from featurestore.records import Line, Reading
from tests.stores.samples import ARRAYS, reading, sample

KEY = make_key("ab" * 32, "c0de")

coordinates = st.integers(-(2**31), 2**31 - 1)
points = st.tuples(coordinates, coordinates)
colours = st.tuples(*[st.integers(0, 255)] * 3)
# With the separator, what its escape looks like, and surrogates alone and in pairs.
texts = st.text() | st.text(st.sampled_from([*"\0\xc0\x80ở\n", chr(0xD83D), chr(0xDE00)]))
lines = st.builds(Line, texts, st.tuples(*[points] * 4), st.floats(0, 1), colours, colours)
sizes = st.integers(1, 2**31)
readings = st.builds(Reading, sizes, sizes, st.lists(lines, max_size=4).map(tuple))


@given(readings)
@example(reading())
@example(reading(""))
@example(reading("", "\0", ""))
def test_a_reading_comes_back_exactly_as_lines_and_as_columns(reading):
    record, lines = pack_reading(KEY, reading), reading.lines
    assert unpack_reading(KEY, record) == reading
    found = unpack_columns(KEY, record)
    assert (found.width, found.height) == (reading.width, reading.height)
    assert found.texts == [line.text for line in lines]
    colours = [(line.text_colour, line.background_colour) for line in lines]
    for array, expected in (
        (found.confidences, np.float64([line.confidence for line in lines])),
        (found.boxes, np.int32([line.box for line in lines]).reshape(-1, 4, 2)),
        (found.colours, np.uint8(colours).reshape(-1, 2, 3)),
    ):
        np.testing.assert_array_equal(array, expected, strict=True)
        assert array.flags.aligned and array.flags.c_contiguous and not array.flags.writeable


def in_a_table(key, record):
    return unpack_table([KEY, key], [pack_reading(KEY, reading("bò")), record])


@given(st.lists(readings | st.none(), max_size=4))
def test_a_table_holds_each_photos_columns(photos):
    records = [photo and pack_reading(KEY, photo) for photo in photos]
    table = unpack_table([KEY] * len(photos), records)
    assert (len(table.starts), table.starts[-1]) == (len(photos) + 1, len(table.texts))
    for index, record in enumerate(records):
        own = unpack_columns(KEY, record or pack_reading(KEY, Reading(0, 0, ())))
        rows = slice(*table.starts[index : index + 2])
        assert (table.sizes[index].tolist(), table.texts[rows]) == (
            [own.width, own.height],
            own.texts,
        )
        for name in ("confidences", "boxes", "colours"):
            np.testing.assert_array_equal(
                getattr(table, name)[rows], getattr(own, name), strict=True
            )


@pytest.mark.parametrize(
    "change", [{"box": ((0.5, 0),) * 4}, {"box": ((2**31, 0),) * 4}, {"text_colour": (256, 0, 0)}]
)
def test_a_line_that_would_not_come_back_exactly_is_refused(change):
    line = replace(reading("a").lines[0], **change)
    with pytest.raises(ValueError, match="cannot store"):
        pack_reading(KEY, Reading(1, 1, (line,)))


@given(readings, st.data())
def test_a_flipped_bit_or_a_cut_is_noticed(reading, data):
    record = pack_reading(KEY, reading)
    position = data.draw(st.integers(0, len(record) - 1))
    flipped = bytearray(record)
    flipped[position] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (bytes(flipped), record[:position]):
        for unpack in (unpack_reading, unpack_columns, in_a_table):
            with pytest.raises(DamagedRecord):
                unpack(KEY, damaged)


kinds = hnp.floating_dtypes() | hnp.integer_dtypes() | hnp.boolean_dtypes()
shapes = hnp.array_shapes(min_dims=0, min_side=0)


@given(st.dictionaries(st.text(), hnp.arrays(kinds, shapes).map(np.transpose), max_size=3))
def test_arrays_come_back_exactly_and_aligned(arrays):
    found = unpack_arrays(KEY, pack_arrays(KEY, arrays))
    assert list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
        assert found[name].flags.aligned and not found[name].flags.writeable


@pytest.mark.parametrize(
    ("record", "unpack"),
    [
        (pack_reading(KEY, reading("phở", "")), unpack_reading),
        (pack_reading(KEY, reading("")), unpack_columns),
        (pack_reading(KEY, reading("phở", "")), in_a_table),
        (pack_arrays(KEY, ARRAYS), unpack_arrays),
    ],
    ids=["lines", "columns", "table", "arrays"],
)
@given(st.data())
def test_noise_with_a_good_checksum_is_refused_or_is_a_whole_record(record, unpack, data):
    body = bytearray(record[8:])
    body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    for changed in (body, record[8 : data.draw(st.integers(8, len(record)))]):
        with suppress(DamagedRecord):
            assert unpack(KEY, seal(KEY, bytes(changed))) is not None


@pytest.mark.parametrize("entry", [("a", "|O", [1]), ("a", "<f2", [999]), ("a", "((,", [1])])
def test_an_array_cannot_hold_objects_or_reach_past_its_record(entry):
    header = encode([entry])
    record = seal(KEY, b"A" + len(header).to_bytes(4, "little") + header + bytes(64))
    with pytest.raises(DamagedRecord, match="does not parse"):
        unpack_arrays(KEY, record)


@given(st.data())
def test_a_cut_or_changed_batch_is_refused(data):
    packed = sample().to_bytes()
    position = data.draw(st.integers(0, len(packed) - 1))
    changed = packed[:position] + bytes([packed[position] ^ 0x40]) + packed[position + 1 :]
    for damaged in (changed, packed[:position]):
        with pytest.raises(DamagedRecord):
            Batch.from_bytes(damaged)


def test_a_newer_batch_is_refused_as_newer():
    with pytest.raises(UnsupportedFormat, match="format 2"):
        Batch.from_bytes(sample().to_bytes().replace(b"batch 001", b"batch 002"))


def test_a_record_under_another_key_is_refused():
    record = pack_reading(KEY, Reading(1, 1, ()))
    with pytest.raises(DamagedRecord, match="ac" * 32):
        unpack_reading(make_key("ac" * 32, "c0de"), record)


@pytest.mark.parametrize("image_id", ["", "ab", "ab" * 33, "zz" * 32, "ab" * 32 + "\n"])
def test_only_a_whole_hash_makes_a_key(image_id):
    with pytest.raises(ValueError, match=r"not an image id|hexadecimal"):
        make_key(image_id)
