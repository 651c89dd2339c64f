import itertools
import json
import multiprocessing
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import lmdb
import pytest

from featurestore import database
from featurestore.errors import DamagedRecord, StoreError, StoreMissing, UnsupportedFormat
from featurestore.records import Line, Reading
from featurestore.store import FeatureStore

MODEL, OTHER_MODEL = "aa" * 32, "bb" * 32
SMALL_MAP = 1 << 17


def photo(number):
    return f"{number:064x}"


def reading(text):
    box = (0, 0), (9, 0), (9, 9), (0, 9)
    return Reading(640, 480, (Line(text, box, 0.9, (0, 0, 0), (255, 255, 255)),))


def bulk(numbers):
    return {photo(number): reading(f"phở {number} " * 100) for number in numbers}


def write_in_child(path, batches, committed):
    with FeatureStore(path) as store:
        for batch in itertools.count() if batches is None else range(batches):
            store.put(bulk(range(100 * batch, 100 * batch + 100)), MODEL)
            committed.send(batch)


def start_writer(path, batches=None):
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=write_in_child, args=(path, batches, sender), daemon=True)
    process.start()
    sender.close()
    return process, receiver


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def filled(path):
    """A closed store, with one record whose text can be found in the file."""
    with FeatureStore(path) as store:
        store.put(bulk(range(1, 200)) | {photo(0): reading("LANDMARK")}, MODEL)
    return path


def test_readings_outlive_the_handle_and_belong_to_one_model(filled):
    with FeatureStore(filled) as store:
        assert store.get(photo(0), MODEL) == reading("LANDMARK")
        assert store.get(photo(0), OTHER_MODEL) is None
        assert store.get(photo(999), MODEL) is None
    assert stat.S_IMODE(filled.stat().st_mode) == 0o700


def test_stats_count_a_photo_once_across_models_and_pages(path):
    with FeatureStore(path) as store:
        assert store.stats().images == 0
        store.put({photo(number): reading("a") for number in range(2500)}, MODEL)
        store.put({photo(number): reading("b") for number in range(1001, 2600)}, OTHER_MODEL)
        assert store.stats().images == 2600
        assert store.stats().models == {MODEL: 2500, OTHER_MODEL: 1599}


def test_delete_takes_every_model_of_one_photo(path):
    with FeatureStore(path) as store:
        for model in (MODEL, OTHER_MODEL):
            store.put(bulk(range(3)), model)
        assert [store.delete(photo(1)), store.delete(photo(1))] == [True, False]
        assert store.get(photo(1), OTHER_MODEL) is None
        assert store.stats().models == {MODEL: 2, OTHER_MODEL: 2}
        assert list(store.verify()) == []


def test_one_process_opens_a_store_many_times_under_any_name(filled, tmp_path):
    (tmp_path / "link").symlink_to(filled)
    with FeatureStore(tmp_path / "link") as second:
        with FeatureStore(filled) as first:
            first.put({photo(500): reading("new")}, MODEL)
        first.close()
        assert second.get(photo(500), MODEL) == reading("new")
        with pytest.raises(StoreError, match="closed"):
            first.get(photo(500), MODEL)


def test_a_store_made_anew_is_not_mistaken_for_the_old_one(filled):
    with FeatureStore(filled):
        shutil.rmtree(filled)
        with FeatureStore(filled) as store:
            assert store.stats().images == 0


def test_the_map_grows_under_threads_that_read_and_write(path, monkeypatch):
    monkeypatch.setattr(database, "INITIAL_MAP_SIZE", SMALL_MAP)

    def work(start):
        readings = bulk(range(start, start + 50))
        store.put(readings, MODEL)
        return all(store.get(key, MODEL) == value for key, value in readings.items())

    with FeatureStore(path) as store, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(0, 2000, 50)))
        assert store.stats().images == 2000
        assert store.stats().bytes > 8 * SMALL_MAP


@pytest.mark.parametrize("write_first", [False, True])
def test_another_process_may_outgrow_our_map(path, monkeypatch, write_first):
    monkeypatch.setattr(database, "INITIAL_MAP_SIZE", SMALL_MAP)
    with FeatureStore(path) as store:
        process, _committed = start_writer(path, batches=10)
        process.join()
        if write_first:
            store.put(bulk([0]), MODEL)
        assert store.get(photo(999), MODEL) == bulk([999])[photo(999)]
        assert store.stats().bytes > 8 * SMALL_MAP


def test_a_killed_writer_loses_nothing_that_it_committed(path):
    with FeatureStore(path) as store:
        process, committed = start_writer(path)
        while committed.recv() < 4:
            pass
        process.kill()
        process.join()
        images = store.stats().images
        assert images >= 500
        assert images % 100 == 0
        assert list(store.verify()) == []


@pytest.mark.parametrize(
    ("table", "key", "message"),
    [(b"meta", b"format", "has format 2.*upgrade"), (b"users", b"bob", "not a signqa store")],
)
def test_a_newer_or_foreign_database_is_refused_untouched(path, table, key, message):
    with lmdb.open(str(path), max_dbs=1) as env, env.begin(env.open_db(table), write=True) as txn:
        txn.put(key, b"2")
    before = (path / "data.mdb").read_bytes()
    for _ in range(2):
        with pytest.raises(UnsupportedFormat, match=message):
            FeatureStore(path)
    assert (path / "data.mdb").read_bytes() == before


def test_a_missing_store_is_not_made_by_looking(path, cli):
    with pytest.raises(StoreMissing):
        FeatureStore(path, create=False)
    assert json.loads(cli("store", "stats", "--json").stdout)["images"] == 0
    assert cli("store", "verify").returncode == 1
    assert not path.exists()


def test_commands_on_a_sound_store(filled, cli):
    stats = json.loads(cli("store", "stats", "--json").stdout)
    assert (stats["images"], stats["models"], stats["format"]) == (200, {MODEL: 200}, 1)
    assert "images: 200" in cli("store", "stats").stdout
    assert cli("store", "verify").returncode == 0


def test_a_damaged_record_is_named_and_the_rest_are_served(filled, cli):
    file = filled / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"LANDMARK", b"LANDMARX"))
    result = cli("store", "verify")
    assert result.returncode == 1
    assert [photo(0) in line for line in result.stderr.splitlines()] == [True]
    with FeatureStore(filled) as store:
        assert store.get(photo(1), MODEL)
        with pytest.raises(DamagedRecord):
            store.get(photo(0), MODEL)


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
def test_verify_reports_a_damaged_file_without_crashing(filled, cli, damage):
    file = filled / "data.mdb"
    file.write_bytes(damage(file.read_bytes()))
    result = cli("store", "verify")
    assert result.returncode == 1
    assert result.stderr.startswith("signqa: ")
    assert "Traceback" not in result.stderr
