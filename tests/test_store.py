import os
import shutil
import stat
import time
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featurestore import paging
from featurestore.batch import Batch
from featurestore.errors import StoreError, UploadLimit
from featurestore.records import OCR, Source
from featurestore.store import FeatureStore, Lacking, Stats
from tests.stores.samples import (
    ARRAYS,
    CROP_MODEL,
    MODEL,
    NEW_MODEL,
    REGIONS,
    bulk,
    contents,
    named,
    photo,
    reading,
    sample,
    source,
    upload,
)


@pytest.fixture
def store(tmp_path):
    with FeatureStore(tmp_path / "store") as store:
        store.commit(sample())
        yield store
        assert store.verify() == []


def test_format_1_stays_readable(store, tmp_path):
    released = shutil.copytree(Path(__file__).parent / "stores" / "format1", tmp_path / "old")
    with FeatureStore(released, create=False) as old:
        assert old.get(photo(1), NEW_MODEL) == reading("PHỞ BÒ", "0903 456 789")
        assert old.get_columns(photo(1), MODEL).texts == ["PHO BO"]
        assert old.named("phố/1.jpg") == [photo(1)]
        assert contents(old) == contents(store)
        assert old.verify() == []
        assert old.expire(101) == 1
    assert Batch.from_bytes((released / "batch").read_bytes()) == sample()


def test_features_belong_to_one_photo_and_model(store):
    assert store.get(photo(1), MODEL) == reading("PHO BO")
    assert store.get(photo(2), NEW_MODEL) is store.get_arrays(photo(2), REGIONS) is None
    wanted = frozenset({MODEL, REGIONS})
    assert [store.missing(photo(x), wanted) for x in (1, 2, 9)] == [set(), {REGIONS}, wanted]
    assert [store.newest(photo(number)) for number in (1, 2, 3)] == [NEW_MODEL, MODEL, None]
    assert stat.S_IMODE(store.path.stat().st_mode) == 0o700


def test_arrays_share_one_buffer_that_outlives_the_record(store):
    arrays = store.get_arrays(photo(1), REGIONS)
    store.delete(photo(1))
    store.put(bulk(range(10, 200)), MODEL)
    np.testing.assert_equal(arrays, ARRAYS)
    assert arrays["features"].dtype == np.float16
    assert arrays["features"].base is arrays["labels"].base


def test_a_table_keeps_the_order_asked_for_and_marks_missing_photos(store):
    table = store.get_table([photo(1), photo(999), photo(1)], NEW_MODEL)
    assert (table.starts, table.texts) == ([0, 2, 2, 4], ["PHỞ BÒ", "0903 456 789"] * 2)
    assert table.sizes.all(axis=1).tolist() == [True, False, True]


def test_columns_outlive_the_record_and_hold_no_snapshot(store):
    columns = store.get_columns(photo(1), NEW_MODEL)
    assert store.database._env.readers().split()[-1] in ("-", "readers)")
    store.delete(photo(1))
    store.put(bulk(range(10, 200)), MODEL)
    assert columns.texts == ["PHỞ BÒ", "0903 456 789"]
    assert columns.boxes[:, 2].tolist() == [[9, 9], [9, 9]]
    assert store.get_columns(photo(1), NEW_MODEL) is None


@pytest.mark.skipif(not paging.CAN_PREFETCH, reason="this system keeps read-ahead on")
def test_a_large_value_is_asked_of_the_disk_whole_before_it_is_read(store, monkeypatch):
    batch = upload(7, time=1.0, size=300_000)
    batch.add_arrays(photo(7), REGIONS, {"features": np.arange(50_000)}, "regions")
    store.commit(batch)
    asked = []

    def advise(descriptor, start, size, advice):
        asked.append(os.pread(descriptor, size, start))

    monkeypatch.setattr(os, "posix_fadvise", advise)
    assert store.get_arrays(photo(1), REGIONS) and not store.get_arrays(photo(9), REGIONS)
    assert not asked  # one is small, and the other is absent
    for read in (
        lambda: store.kept_photo(photo(7)),
        lambda: store.get_arrays(photo(7), REGIONS)["features"].tobytes(),
    ):
        asked.clear()
        value = read()
        assert value in b"".join(asked)
        assert sum(map(len, asked)) < len(value) + 100


def test_totals_and_walks_count_a_photo_once_across_models_and_pages(store):
    store.put({photo(number): reading("a") for number in range(4, 700)}, MODEL)
    store.put({photo(number): reading("b") for number in range(300, 800)}, NEW_MODEL)
    stats = store.stats()
    assert (stats.images, stats.names, stats.uploads) == (799, 2, 1)
    assert stats.models == {MODEL: 698, NEW_MODEL: 501, REGIONS: 1, CROP_MODEL: 1}
    assert list(store.image_ids()) == sorted(map(photo, range(1, 800)))
    assert set(store.image_ids()) - set(store.image_ids(OCR)) == {photo(3)}


def test_a_commit_is_repeatable(store):
    before = (store.path / "data.mdb").read_bytes()
    store.commit(sample())
    assert (store.path / "data.mdb").read_bytes() == before


def test_a_photo_is_found_by_name_in_any_form_or_by_location(store):
    for name in ("copy.JPG", unicodedata.normalize("NFD", "phố/1.jpg"), "/corpus/copy.JPG"):
        assert store.named(name) == [photo(1)]
    assert store.named("1.jpg") == store.named("") == []
    odd = Source("\udce1" * 900, "/" + "\udce1" * 900, "")
    store.commit(Batch(sources=[(photo(2), odd)]))
    assert store.sources_at([odd.location, "/none"]) == [(photo(2), odd), None]


def test_a_changed_file_takes_its_name_along_and_leaves_the_old_features(store):
    store.commit(named(2, "copy.JPG", stamp="new"))
    assert store.named("copy.JPG") == [photo(2)]
    assert store.sources_of(photo(1)) == [source("phố/1.jpg")]
    store.commit(named(1, "copy.JPG", corpus="/other"))
    assert store.named("copy.JPG") == sorted([photo(1), photo(2)])


def test_a_backfill_finds_each_photo_with_its_pixels(store):
    sources = source("copy.JPG"), source("phố/1.jpg")
    assert set(store.lacking([NEW_MODEL, "ee"])) == {
        Lacking(photo(1), frozenset({"ee"}), False, sources),
        Lacking(photo(2), frozenset({NEW_MODEL, "ee"}), True, ()),
    }


def test_a_backfill_neither_revives_a_photo_nor_stops_its_expiry(store):
    batch = Batch()
    for number in (1, 2):
        batch.add_arrays(photo(number), REGIONS, ARRAYS, "regions")
    store.delete(photo(1))
    store.commit(batch, existing_only=True)
    assert [set(store.models_of(photo(x))) for x in (1, 2)] == [set(), {MODEL, REGIONS}]
    store.expire(101)
    assert list(store.image_ids()) == [photo(3)]


def test_delete_takes_everything_of_a_photo(store):
    assert [store.delete(photo(number)) for number in (1, 1, 2, 3)] == [True, False, True, True]
    assert store.stats() == Stats(bytes=store.stats().bytes)
    left = store.database.read(
        lambda view: {name for name, table in view.tables._asdict().items() if view.count(table)}
    )
    assert left == {"meta", "changes"}


def test_expiry_takes_only_what_was_never_more_than_an_upload(store):
    store.put({photo(4): reading("read here first")}, MODEL)
    batch = Batch()
    for number in range(4, 400):
        batch.extend(upload(number, time=50.0 if number < 399 else 200.0, size=10))
    store.commit(batch)
    store.commit(named(5, "joined the corpus.jpg"))
    store.commit(named(2, "joined the corpus.jpg"))  # 5 was a corpus photo, and has no name now
    assert store.expire(before=150) == 396
    assert set(store.image_ids()) == set(map(photo, (1, 2, 3, 4, 5, 399)))
    assert (store.stats().uploads, store.kept_photo(photo(2))) == (1, None)


def test_an_upload_that_is_sent_again_lasts_longer(store):
    store.renew(photo(2))
    store.renew(photo(1))
    assert store.expire(time.time() - 60) == 0
    assert store.upload_time(photo(1)) is None
    assert store.expire(time.time() + 1) == 1


def test_the_upload_limit_refuses_a_whole_commit_and_only_one_that_adds_uploads(store):
    used = store.stats().upload_bytes
    assert used > 1000  # its features count too
    store.commit(upload(4, 100.0), upload_limit=2 * used)
    before, batch = contents(store), named(1, "third.jpg")
    batch.extend(upload(5, 100.0, size=1))
    with pytest.raises(UploadLimit):
        store.commit(batch, upload_limit=2 * used)
    assert contents(store) == before
    store.commit(upload(4, 200.0), upload_limit=1)
    store.delete(photo(2))
    store.commit(batch, upload_limit=2 * used)


actions = st.sampled_from(["read", "name", "upload", "delete", "expire"])


@settings(max_examples=25)
@given(st.lists(st.tuples(actions, st.integers(0, 2), st.sampled_from("ab")), max_size=15))
def test_any_history_leaves_the_photos_that_a_model_of_it_expects(tmp_path_factory, history):
    held, permanent, names = set(), set(), {}
    with FeatureStore(tmp_path_factory.mktemp("history")) as store:
        for action, number, name in history:
            if action == "read":
                store.put({photo(number): reading(name)}, NEW_MODEL)
                held.add(number)
                permanent.add(number)
            elif action == "name" and number in held:
                store.commit(named(number, name))
                names[name] = number
                permanent.add(number)
            elif action == "upload":
                store.commit(upload(number, 1.0))
                held.add(number)
            elif action == "delete":
                store.delete(photo(number))
                held, permanent = held - {number}, permanent - {number}
                names = {key: value for key, value in names.items() if value != number}
            elif action == "expire":
                store.expire(2.0)
                held &= permanent
        assert set(store.image_ids()) == set(map(photo, held))
        for name in "ab":
            assert store.named(name) == ([photo(names[name])] if name in names else [])
        assert store.verify() == []


def test_one_process_opens_a_store_many_times_under_any_name(store, tmp_path):
    (tmp_path / "link").symlink_to(store.path)
    with FeatureStore(tmp_path / "link") as other:
        other.put({photo(500): reading("new")}, MODEL)
    other.close()
    assert store.get(photo(500), MODEL) == reading("new")
    with pytest.raises(StoreError, match="closed"):
        other.get(photo(500), MODEL)


def test_a_store_made_anew_is_not_mistaken_for_the_old_one(store):
    shutil.rmtree(store.path)
    with FeatureStore(store.path) as anew:
        assert anew.stats().images == 0
