"""The format of shards, and a folder of them."""

import io
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.batch import Batch
from featurestore.errors import DamagedRecord, UnsupportedFormat
from featurestore.records import Reading, Source
from featurestore.shards import layout, read_batches
from featurestore.shards.folder import ShardFolder
from featurestore.shards.store import ShardStore

MODEL = "ab" * 32


def make_batch(*numbers, name="biển.jpg"):
    batch = Batch()
    for number in numbers:
        batch.add_reading(f"{number:064x}", MODEL, Reading(number, 1, ()))
        batch.add_source(f"{number:064x}", Source(name, "/corpus/a.jpg", str(number)))
    return batch


def parse(data):
    parsers = layout.read_index, layout.read_batch
    return [parser(io.BytesIO(data).read, len(data)) for parser in parsers]


@given(st.lists(st.integers(0, 999), max_size=4), st.text())
def test_a_shard_reads_back(numbers, name):
    batch = make_batch(*numbers, name=name)
    assert parse(layout.pack(batch)) == [layout.Index.of(batch), batch]


def test_a_long_index_is_read_without_the_features():
    batch = make_batch(*range(5000))
    file = io.BytesIO(data := layout.pack(batch))
    assert layout.read_index(file.read, len(data)) == layout.Index.of(batch)
    assert file.read() == batch.to_bytes()


@given(st.data())
def test_any_damage_is_noticed_or_harmless(data):
    sound = layout.pack(make_batch(1, 2))
    damaged, at = bytearray(sound), data.draw(st.integers(0, len(sound) - 1))
    with pytest.raises(DamagedRecord):
        parse(sound[:at])
    damaged[at] ^= data.draw(st.integers(1, 255))
    try:
        found = parse(bytes(damaged))
    except (DamagedRecord, UnsupportedFormat):
        return
    assert found == parse(sound)  # zlib has a few spare bits


def test_the_latest_shard_wins_even_from_a_slow_clock(tmp_path, monkeypatch):
    for number in (1, 2):
        with ShardStore(tmp_path.as_uri()) as store:
            store.commit(make_batch(number))
        monkeypatch.setattr(time, "time_ns", lambda: 5)
    assert list(read_batches(tmp_path.as_uri())) == [make_batch(1), make_batch(2)]
    with ShardStore(tmp_path.as_uri()) as store:
        assert store.sources_at(["/corpus/a.jpg", "/b.jpg"]) == [*make_batch(2).sources, None]


def test_a_damaged_shard_is_named_and_costs_no_other(tmp_path):
    with ShardStore(tmp_path.as_uri()) as store:
        store.commit(make_batch(1))
        store.commit(make_batch(2))
    first = min((tmp_path / "shards").iterdir())
    first.write_bytes(first.read_bytes()[:-1])
    batches = read_batches(tmp_path.as_uri())
    assert next(batches) == make_batch(2)
    for go_on in (lambda: next(batches), lambda: ShardStore(tmp_path.as_uri())):
        with pytest.raises(DamagedRecord, match=first.name):
            go_on()


@pytest.mark.parametrize(
    ("version", "error", "cause"),
    [(2, UnsupportedFormat, "upgrade signqa"), (0, DamagedRecord, "wrong format")],
)
def test_another_format_is_refused(tmp_path, monkeypatch, version, error, cause):
    with monkeypatch.context() as patch, ShardStore(tmp_path.as_uri()) as store:
        patch.setattr(layout, "VERSION", version)
        store.commit(make_batch(1))
    with pytest.raises(error, match=cause):
        ShardStore(tmp_path.as_uri())


def test_erasing_keeps_the_other_photos_and_the_order_of_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 5)  # so the shards' times are 1 ns apart
    with ShardStore(url := tmp_path.as_uri()) as store:
        for numbers in (1, 2), (3,), (1,):
            store.commit(make_batch(*numbers))
        store.delete(f"{1:064x}")
    assert list(ShardFolder(url, create=False).erase_deleted()) == [True, False, True]
    shards = [parse(file.read_bytes())[1] for file in sorted(tmp_path.glob("shards/*"))]
    assert shards == [make_batch(2), make_batch(3), Batch()]
    assert not any(ShardFolder(url, create=False).erase_deleted())
