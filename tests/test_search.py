import json
import shutil
import signal
import sqlite3
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from featurestore import writer
from featurestore.store import FeatureStore
from signqa.errors import BadQuestion
from signqa.search import index as search
from signqa.search.index import SearchIndex
from tests.stores.samples import MODEL, NEW_MODEL, photo, reading, sample, start, write_batches

SIGNS = {
    10: ["BÒ NÉ", "PHỞ GÀ"],
    11: ["Phố bộ hành"],
    12: ["phở bò", "Mở cửa từ sáu giờ sáng đến mười giờ tối mỗi ngày trong tuần"],
    13: ["HÒA BÌNH", "Đường Láng", "ĐT: 028.3822.1234-0912.345.678"],
    14: ["NEAR and OR not"],
}
NUMBERS = {photo(number): number for number in range(1000)}


@pytest.fixture
def store(tmp_path):
    with FeatureStore(tmp_path / "store") as store:
        store.commit(sample())
        store.put({photo(number): reading(*lines) for number, lines in SIGNS.items()}, MODEL)
        yield store


def found(store, text, limit=20):
    return [NUMBERS[hit.image_id] for hit in SearchIndex(store).search(text, limit)]


def test_exact_diacritics_rank_first_then_phrases_then_short_texts(store):
    assert found(store, "phở bò") == found(store, unicodedata.normalize("NFD", "PHỞ BÒ"))
    assert found(store, "phở bò") == [1, 12, 10, 11]
    assert found(store, "phố bộ")[0] == 11
    assert found(store, "pho bo") == [11, 1, 12, 10]
    assert found(store, "phở bò", limit=3) == [1, 12, 10]
    scores = [hit.score for hit in SearchIndex(store).search("phở bò")]
    assert scores == sorted(scores, reverse=True)


def test_a_common_word_finds_the_shortest_texts_without_visiting_the_rest(store, monkeypatch):
    store.put({photo(n): reading("chè " + "ngon " * (500 - n)) for n in range(100, 500)}, MODEL)
    SearchIndex(store).update()
    steps, connect = [], sqlite3.connect

    def counting(*args, **options):
        db = connect(*args, **options)
        db.set_progress_handler(lambda: steps.append(1), 1)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting)
    assert found(store, "chè", limit=3) == [499, 498, 497]
    assert len(steps) < 2 * 400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("duong lang", [13]),
        ("hoà bình", [13]),
        ("0903456789", [1]),
        ("090 345 6789", [1]),
        ("0912345678", [13]),
        ("02838221234", [13]),
        ("pho lang", []),
        ("cắt", []),  # a line crop is not a photo
        ('NEAR("and" OR*', [14]),
    ],
)
def test_what_a_query_finds(store, text, expected):
    assert found(store, text) == expected


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(min_size=1, max_size=20))
def test_any_text_finds_itself_or_is_refused(store, text):
    store.put({photo(20): reading(text)}, MODEL)
    try:
        assert 20 in found(store, text)
    except BadQuestion as error:
        assert "search text" in str(error)


def test_the_index_follows_new_readings_deletes_and_expiry(store):
    assert (found(store, "bun cha"), found(store, "ne")) == ([2], [10])
    store.put({photo(10): reading("BÒ KHO")}, NEW_MODEL)
    store.delete(photo(1))
    store.expire(101)
    assert [found(store, text) for text in ("kho", "ne", "bun cha", "0903")] == [[10], [], [], []]
    assert found(store, "phở bò", limit=1) == [12]


def test_the_index_follows_another_process_and_outlasts_its_death(store):
    process, committed = start(write_batches, store.path, 10)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            numbers = range(100 * committed.recv() + 50, 1000)[:4]
            results = pool.map(lambda number: found(store, f"phở {number}"), numbers)
            assert list(results) == [[number] for number in numbers]
    process.kill()
    process.join()
    assert len(found(store, "pho", limit=2000)) >= store.stats().names - 3


def index_until_killed(path, halfway):
    search._STEP, done = 100, count()
    with FeatureStore(path) as store:
        SearchIndex(store).update(lambda _: next(done) == 250 and (halfway.send(1), signal.pause()))


def test_a_killed_update_is_taken_up_where_it_stopped(store):
    for first in range(100, 500, 100):
        store.put({photo(number): reading("chè") for number in range(first, first + 100)}, MODEL)
    process, halfway = start(index_until_killed, store.path)
    halfway.recv()
    process.kill()
    process.join()
    steps = []
    SearchIndex(store).update(steps.append)
    assert len(steps) == 200
    assert sorted(found(store, "che", limit=1000)) == list(range(100, 500))


def test_a_restored_store_is_not_searched_with_a_later_index(tmp_path):
    path, copy = tmp_path / "store", tmp_path / "copy.mdb"
    FeatureStore(path).close()
    shutil.copy(path / "data.mdb", copy)
    for text in ("trà", "sữa"):
        shutil.copy(copy, path / "data.mdb")
        with FeatureStore(path) as store:
            store.put({photo(1): reading(text)}, MODEL)
            assert found(store, text) == [1]


def test_an_index_that_is_behind_the_log_starts_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "LOGGED_COMMITS", 2)
    with FeatureStore(tmp_path) as store:
        for number in range(10):
            store.put({photo(number): reading("trà")}, MODEL)
            if number in (4, 9):
                assert sorted(found(store, "tra")) == list(range(number + 1))


@pytest.mark.parametrize("keep", [0, 50, 5000])
def test_a_damaged_index_is_made_anew(store, keep):
    index = SearchIndex(store)
    index.update()
    data = index.file.read_bytes()
    index.file.write_bytes(data[:keep].ljust(len(data), b"\x5a"))
    assert found(store, "duong") == [13]


def test_the_command(store, cli):
    hit = json.loads(cli("search", "phở", "bò", "--json", "--limit", 1, "--rebuild").stdout)
    assert (hit["image_id"], hit["names"]) == (photo(1), ["copy.JPG", "phố/1.jpg"])
    assert [line["text"] for line in hit["lines"]] == ["PHỞ BÒ"]
    assert cli("search", "binh lang").stdout == f"{photo(13)}: HÒA BÌNH | Đường Láng\n"
    nothing = cli("search", "xyz")
    assert (nothing.returncode, nothing.stdout) == (0, "")
