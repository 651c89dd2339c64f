import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmdb
import pytest

from featurestore import database
from featurestore.errors import DamagedRecord, StoreBusy, StoreMissing, UnsupportedFormat
from featurestore.maintenance import back_up, compact
from featurestore.store import FeatureStore
from tests.stores.samples import (
    MODEL,
    bulk,
    contents,
    named,
    photo,
    reading,
    start,
    upload,
    write_batches,
)

SMALL_MAP = 1 << 17


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def filled(path):
    """A closed store, with one record whose text can be found in the file."""
    with FeatureStore(path) as store:
        store.put(bulk(range(1, 200)) | {photo(0): reading("LANDMARK")}, MODEL)
    return path


def spoil(path, text):
    file = path / "data.mdb"
    file.write_bytes(file.read_bytes().replace(text, text[:-1] + b"?"))


def test_the_map_grows_under_threads_that_read_and_write(path, monkeypatch):
    monkeypatch.setattr(database, "INITIAL_MAP_SIZE", SMALL_MAP)

    def work(first):
        readings = bulk(range(first, first + 50))
        store.put(readings, MODEL)
        return all(store.get(key, MODEL) == value for key, value in readings.items())

    with FeatureStore(path) as store, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(0, 2000, 50)))
        assert store.stats().images == 2000
        assert store.stats().bytes > 8 * SMALL_MAP


@pytest.mark.parametrize("writes_too", [False, True])
def test_reads_go_on_while_another_process_outgrows_our_map(path, monkeypatch, writes_too):
    monkeypatch.setattr(database, "INITIAL_MAP_SIZE", SMALL_MAP)
    with FeatureStore(path) as store:
        process, committed = start(write_batches, path, 10)
        for _ in range(10):
            number = 100 * committed.recv()
            if writes_too:
                store.put(bulk([-number]), MODEL)
            assert store.get(photo(number), MODEL) == bulk([number])[photo(number)]
        process.join()
        assert store.stats().bytes > 8 * SMALL_MAP


def test_a_writer_killed_at_any_moment_loses_nothing_that_it_committed(path):
    with FeatureStore(path) as store:
        for delay in (0, 0.002, 0.007):
            process, committed = start(write_batches, path, 10**6)
            goal = store.stats().images // 100 + 2
            while committed.recv() < goal:
                pass
            time.sleep(delay)
            process.kill()
            process.join()
            stats = store.stats()
            assert stats.images == stats.names > 100 * goal
            assert stats.images % 100 == 0
            assert store.verify() == []


def hold_a_snapshot(path, ready):
    with FeatureStore(path) as store:
        store.database.read(lambda _: (ready.send(True), signal.pause()))


def test_a_killed_reader_does_not_make_the_file_grow(filled):
    with FeatureStore(filled) as store:
        process, ready = start(hold_a_snapshot, filled)
        ready.recv()
        process.kill()
        process.join()
        before = store.stats().bytes
        for number in range(60):
            store.commit(upload(-1, time=1.0, text=str(number), size=100_000))
            store.delete(photo(-1))
        assert store.stats().bytes - before < 2_000_000


def compact_until_killed(path, halfway):
    compact(path, progress=lambda _: (halfway.send(True), signal.pause()))


def test_a_killed_compaction_leaves_the_store_as_it_was(filled):
    with FeatureStore(filled) as store:
        before = contents(store)
        with pytest.raises(StoreBusy, match="in use"):
            compact(filled)
    process, halfway = start(compact_until_killed, filled)
    halfway.recv()
    with pytest.raises(StoreBusy, match="being compacted"):
        FeatureStore(filled)
    process.kill()
    process.join()
    for _ in range(2):
        with FeatureStore(filled) as store:
            assert contents(store) == before
        compact(filled)
    assert sorted(file.name for file in filled.iterdir()) == ["data.mdb", "lock.mdb"]


def test_a_backup_is_one_moment_of_a_store_that_is_being_written(path, tmp_path):
    process, committed = start(write_batches, path, 10**6)
    try:
        while committed.recv() < 5:
            pass
        back_up(path, tmp_path / "backup", progress=lambda _: time.sleep(0.0001))
    finally:
        process.kill()
        process.join()
    with FeatureStore(tmp_path / "backup") as backup, FeatureStore(path) as store:
        count = backup.stats().images
        assert set(backup.image_ids()) == set(map(photo, range(count)))
        assert 600 <= count == backup.stats().names <= store.stats().images
        assert backup.verify() == []


def test_a_full_disk_stops_each_write_cleanly(tmp_path, program):
    mount = 'mount -t tmpfs -o size=8m none "$0"'
    private = [program("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*private, mount, tmp_path], capture_output=True).returncode:
        pytest.skip("cannot mount a file system in a user namespace")
    script = f'{mount} && exec "$1" -m tests.stores.full_disk "$0"'
    root = Path(__file__).parents[1]
    subprocess.run([*private, script, tmp_path, sys.executable], cwd=root, check=True)


def test_a_limit_on_file_size_counts_as_a_full_disk(path):
    script = f"""
from resource import RLIMIT_FSIZE, setrlimit
from tests.stores.samples import MODEL, FeatureStore, bulk
store = FeatureStore({str(path)!r})
store.put(bulk(range(10)), MODEL)
setrlimit(RLIMIT_FSIZE, (500_001, 500_001))
store.put(bulk(range(1000)), MODEL)
"""
    root = Path(__file__).parents[1]
    result = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True)
    assert b"StoreFull" in result.stderr.splitlines()[-1]
    with FeatureStore(path) as store:
        assert (store.stats().images, store.verify()) == (10, [])


@pytest.mark.parametrize(
    ("table", "key", "message"),
    [(b"meta", b"format", "has format 2.*upgrade"), (b"users", b"bob", "not a signqa store")],
)
def test_a_newer_or_foreign_database_is_refused_untouched(path, table, key, message):
    with lmdb.open(str(path), max_dbs=1) as env, env.begin(env.open_db(table), write=True) as txn:
        txn.put(key, b"2")
    before = (path / "data.mdb").read_bytes()
    for attempt in (FeatureStore, FeatureStore, compact):
        with pytest.raises(UnsupportedFormat, match=message):
            attempt(path)
    assert (path / "data.mdb").read_bytes() == before


def test_a_missing_store_is_not_made_by_looking(path):
    with pytest.raises(StoreMissing):
        FeatureStore(path, create=False)
    assert not path.exists()


def test_a_damaged_record_is_named_and_compacting_leaves_it_out(filled, cli):
    spoil(filled, b"LANDMARK")
    with FeatureStore(filled) as store:
        assert store.get(photo(1), MODEL)
        with pytest.raises(DamagedRecord):
            store.get(photo(0), MODEL)
        assert store.missing(photo(0), frozenset({MODEL})) == {MODEL}
    for command in (["verify"], ["export", "out.jsonl"], ["compact"]):
        result = cli("store", *command)
        assert result.returncode == 1
        assert [photo(0) in line for line in result.stderr.splitlines()] == [True]
    with FeatureStore(filled) as store:
        assert (store.stats().images, store.verify()) == (199, [])


def test_a_damaged_source_is_written_anew_by_the_next_job(filled):
    with FeatureStore(filled) as store:
        store.commit(named(1, "SIGNPOST"))
    spoil(filled, b"SIGNPOST")
    with FeatureStore(filled) as store:
        assert (len(store.verify()), store.sources_at(["/corpus/SIGNPOST"])) == (1, [None])
        store.commit(named(2, "SIGNPOST"))
        store.delete(photo(1))
        assert (store.verify(), store.named("SIGNPOST")) == ([], [photo(2)])


@pytest.mark.parametrize("table", ["features", "by_name", "by_photo", "files", "by_time"])
def test_verify_notices_a_lost_entry(filled, table):
    with FeatureStore(filled) as store:
        store.commit(named(1, "a.jpg"))
        store.commit(upload(500, time=1.0))

        def lose(writer):
            cursor = writer.txn.cursor(getattr(writer.tables, table))
            assert cursor.first() and cursor.delete()

        store.database.write(lose)
        assert len(store.verify()) == 1


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[: len(data) // 2], id="cut in half"),
        pytest.param(lambda data: data[:100], id="cut in the header"),
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: b"\x5a" * len(data), id="overwritten"),
        pytest.param(lambda data: data[:65536] + b"\x5a" * 65536 + data[131072:], id="lost pages"),
    ],
)
def test_a_damaged_file_is_reported_without_a_crash_and_left_as_it_is(filled, cli, damage):
    file = filled / "data.mdb"
    file.write_bytes(damaged := damage(file.read_bytes()))
    for command in ("verify", "compact"):
        result = cli("store", command)
        assert result.returncode == 1
        assert result.stderr.startswith("signqa: ")
        assert "Traceback" not in result.stderr
    assert file.read_bytes() == damaged
