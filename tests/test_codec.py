import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.codec import make_key, pack_reading, split_key, unpack_reading
from featurestore.errors import DamagedRecord
from featurestore.records import Line, Reading

KEY = make_key("ab" * 32, "c0de")

coordinates = st.integers(-(2**31), 2**31 - 1)
points = st.tuples(coordinates, coordinates)
colours = st.tuples(*[st.integers(0, 255)] * 3)
lines = st.builds(Line, st.text(), st.tuples(*[points] * 4), st.floats(0, 1), colours, colours)
sizes = st.integers(1, 2**31)
readings = st.builds(Reading, sizes, sizes, st.lists(lines, max_size=4).map(tuple))


@given(readings)
def test_a_reading_comes_back_exactly(reading):
    assert unpack_reading(KEY, pack_reading(KEY, reading)) == reading


@given(readings, st.data())
def test_a_flipped_bit_or_a_cut_is_noticed(reading, data):
    record = pack_reading(KEY, reading)
    position = data.draw(st.integers(0, len(record) - 1))
    flipped = bytearray(record)
    flipped[position] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (bytes(flipped), record[:position]):
        with pytest.raises(DamagedRecord):
            unpack_reading(KEY, damaged)


@given(st.binary(max_size=200))
def test_noise_with_a_good_checksum_is_refused_or_is_a_whole_record(body):
    record = struct.pack("<I", zlib.crc32(KEY + body)) + body
    try:
        reading = unpack_reading(KEY, record)
    except DamagedRecord:
        return
    assert len(pack_reading(KEY, reading)) == len(record)


def test_a_record_under_another_key_is_refused():
    record = pack_reading(KEY, Reading(1, 1, ()))
    with pytest.raises(DamagedRecord, match="ac" * 32):
        unpack_reading(make_key("ac" * 32, "c0de"), record)


def test_format_1_keeps_its_bytes():
    line = Line("Phở", ((1, 2), (3, 4), (5, 6), (7, -8)), 0.5, (9, 10, 11), (12, 13, 14))
    body = bytes.fromhex(
        "80020000 e0010000 01000000"
        "01000000 02000000 03000000 04000000 05000000 06000000 07000000 f8ffffff"
        "000000000000e03f 090a0b 0c0d0e 05000000 5068e1bb9f"
    )
    assert KEY == b"\xab" * 32 + b"\xc0\xde"
    assert split_key(KEY) == ("ab" * 32, "c0de")
    checksum = zlib.crc32(KEY + body).to_bytes(4, "little")
    assert pack_reading(KEY, Reading(640, 480, (line,))) == checksum + body


@pytest.mark.parametrize("image_id", ["", "ab", "ab" * 33, "zz" * 32, "ab" * 32 + "\n"])
def test_only_a_whole_hash_makes_a_key(image_id):
    with pytest.raises(ValueError, match="not an image id"):
        make_key(image_id)
