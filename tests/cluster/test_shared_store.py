"""The cluster's store without Ray: two nodes in one process, on real PostgreSQL and LMDB."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from featurestore.batch import Batch
from featurestore.codec import make_key
from featurestore.errors import DamagedRecord, PhotoDeleted, StoreError, UploadLimit
from featurestore.records import VIT, Line, Reading, Source
from featurestore.shards import read_batches
from featurestore.shards.folder import ShardFolder
from featurestore.shared.cache import Cache
from featurestore.shared.upkeep import catch_up, follow, sweep_cache
from featurestore.store import FeatureStore
from signqa import Pipeline
from signqa.cli.store_urls import open_to_delete
from signqa.errors import UnknownImage
from signqa.images import image_id
from signqa.precompute.stages import Models
from signqa.search.index import SearchIndex
from signqa.storing.cached_reader import Stored, Upload
from signqa.storing.shared_store import open_shared, search_shared
from tests.precompute.helpers import names, photo, run, write
from tests.tiny_vision import tiny_vision

OLD, NEW = "ab" * 32, "cd" * 32
A, B, C = (f"{number:x}" * 64 for number in (1, 2, 3))


def reading(*texts):
    box = ((0, 0), (9, 0), (9, 9), (0, 9))
    return Reading(9, 9, tuple(Line(text, box, 0.5, (0, 0, 0), (9, 9, 9)) for text in texts))


def batch_of(own, *texts, model=OLD, name=None, sent=None):
    batch = Batch()
    batch.add_reading(own, model, reading(*texts))
    if name:
        batch.add_source(own, Source(name, f"/corpus/{name}", ""))
    if sent:
        batch.add_upload(own, f"the file of {own}".encode(), sent)
    return batch


def found(store, text):
    return [hit.image_id for hit in search_shared(store, text)]


class Site:
    """A bucket, its catalog, and two nodes."""

    def __init__(self, folder, catalog, postgres, held):
        self.folder, self.url = folder, (folder / "bucket").as_uri()
        self.catalog, self._postgres, self.fills = catalog, postgres, []
        self.one, self.two = (
            held.enter_context(open_shared(self.url, (folder / x, 10**7), self._note_fill))
            for x in ("one", "two")
        )

    def publish(self, *batches):
        for batch in batches:
            ShardFolder(self.url, create=True).publish(batch)
        catch_up(self.one, uploads=False)

    def lose_catalog(self):
        self._postgres(self.catalog)
        follow(self.one, 60)

    def traces(self, text):
        files = (self.folder / "bucket").rglob("*.shard")
        return [file for file in files if text.encode() in file.read_bytes()]

    def _note_fill(self):
        self.fills.append(1)


@pytest.fixture
def site(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("SIGNQA_CATALOG", catalog := postgres())
    with ExitStack() as held:
        yield Site(tmp_path, catalog, postgres, held)


def test_a_photo_from_one_node_answers_on_another_and_is_fetched_once(site, sign, tmp_path):
    def node(store, **settings):
        return Pipeline(tmp_path / "unused", open_store=lambda: store, **settings)

    vision = tiny_vision(tmp_path / "vit")
    first, second = node(site.one, quality="fast"), node(site.two, quality="fast", vision=vision)
    read = first.read(Upload(sign.read_bytes()))
    assert [second.lookup(read.image_id).reading for _ in "12"] == [read.reading] * 2
    assert first.lookup(read.image_id) and len(site.fills) == 1
    assert second.read(Upload(sign.read_bytes())).cached
    # Both are made from the kept file, and shared in turn.
    [made] = second.features_stream([Stored(read.image_id)], {VIT: None})
    [recalled] = first.features_stream([Stored(read.image_id)], {VIT: None})
    assert made.arrays[VIT]
    np.testing.assert_equal(recalled.arrays, made.arrays)
    upgraded = node(site.one, quality="balanced")
    assert upgraded.lookup(read.image_id).stale and not upgraded.read(read.image_id).stale
    assert not (tmp_path / "unused").exists()

    late = Upload(sign.read_bytes())
    assert site.two.delete(read.image_id)
    assert isinstance(first.read(late).refusal, PhotoDeleted)
    with pytest.raises(UnknownImage):
        first.lookup(read.image_id)
    assert not site.traces(read.image_id)
    assert first.read(Upload(sign.read_bytes())).stored and second.lookup(read.image_id)


def test_names_follow_the_newest_shard(site):
    other = batch_of(C, "c")
    other.add_source(C, Source("b.jpg", "/other/\udcff.jpg", ""))
    site.publish(batch_of(A, "a", name="phở.jpg"), batch_of(B, "b", name="b.jpg"), other)
    assert site.two.named("pho\u031b\u0309.jpg") == site.two.named("/corpus/phở.jpg") == [A]
    assert site.two.named("b.jpg") == [B, C] and site.two.named("/other/\udcff.jpg") == [C]
    site.publish(batch_of(B, "b", name="phở.jpg"))
    assert site.two.named("phở.jpg") == [B] and site.two.sources_of(A) == []
    assert site.two.get(A, OLD) == reading("a") and site.two.stats().images == 3


def test_a_deleted_photo_stays_deleted(site):
    site.publish(batch_of(A, "phở", name="a.jpg"), batch_of(B, "phở", name="b.jpg"))
    site.one.commit(batch_of(C, "bí mật", sent=(sent := time.time())))
    sweep_cache(site.two)
    assert all(site.two.get(own, OLD) for own in (A, B, C))
    slow_job = ShardFolder(site.url, create=False)
    assert site.one.delete(A, C) and not site.one.delete(A)

    def assert_gone():
        assert [site.two.get(own, OLD) or site.two.newest(own) for own in (A, C)] == [None] * 2
        assert site.two.named("a.jpg") == [] and site.two.kept_photo(C) is None
        assert found(site.two, "pho") == [B] and site.two.stats().images == 1
        assert not site.traces("bí mật") and site.two.stats().upload_bytes == 0

    assert_gone()
    sweep_cache(site.two)
    assert [bool(site.two.cache.get(make_key(own, OLD))) for own in (A, B, C)] == [0, 1, 0]
    slow_job.publish(batch_of(A, "phở", model=NEW, name="a.jpg"))
    site.two.commit(batch_of(C, "bí mật", model=NEW), existing_only=True)
    with pytest.raises(PhotoDeleted):
        site.two.commit(batch_of(C, "bí mật", sent=sent))
    catch_up(site.one, uploads=True)
    assert_gone()
    site.lose_catalog()
    assert_gone()
    assert {x.image_id for batch in read_batches(site.url) for x in batch.records} == {B}


def test_the_rest_of_a_compacted_shard_answers_before_the_catalog_has_caught_up(site):
    both = batch_of(A, "bí mật", name="a.jpg")
    both.extend(batch_of(B, "phở", name="b.jpg"))
    site.publish(both, batch_of(C, "bí mật"))
    site.one.delete(A, C)
    assert all(ShardFolder(site.url, create=False).erase_deleted()) and not site.traces("bí mật")
    assert site.two.get(B, OLD) == reading("phở")
    catch_up(site.one, uploads=False)
    assert (found(site.one, "pho"), site.one.named("b.jpg")) == ([B], [B])
    assert site.one.stats().images == site.one.catalog.value("SELECT count(*) FROM records") == 1
    site.traces("phở")[0].unlink()
    with open_shared(site.url) as uncached, pytest.raises(DamagedRecord, match="missing"):
        uncached.get(B, OLD)


def test_a_tombstone_found_after_a_new_upload_still_drops_the_shards_records(site):
    site.publish(batch_of(A, "phở", name="a.jpg"))
    site.one.bucket.bury(A, time.time_ns())  # a delete without the catalog
    site.one.commit(batch_of(A, "bún", model=NEW, sent=time.time() + 1))
    assert all(ShardFolder(site.url, create=False).erase_deleted())
    catch_up(site.one, uploads=False)
    assert (site.two.get(A, OLD), site.two.get(A, NEW)) == (None, reading("bún"))


def test_two_jobs_shards_with_the_same_time_both_count(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 5)  # both clocks are behind the newest shard
        jobs = {model: ShardFolder(site.url, create=True) for model in (OLD, NEW)}
        for model, job in jobs.items():
            job.publish(batch_of(A, "phở", model=model))
    catch_up(site.one, uploads=False)
    assert site.two.get(A, OLD) == site.two.get(A, NEW) == reading("phở")


def test_uploads_that_race_a_delete_never_outlive_it(site):
    def upload(own, sent):
        try:
            site.two.commit(batch_of(own, "racing", sent=sent))
        except PhotoDeleted:
            return

    with ThreadPoolExecutor(4) as pool:
        for own in (f"{number:064x}" for number in range(10)):
            upload(own, sent := time.time())
            racers = [pool.submit(upload, own, sent) for _ in range(3)]
            assert site.one.delete(own)
            assert [racer.result() for racer in racers] == [None] * 3 and not site.one.holds(own)
    assert not site.traces("racing") and site.one.stats().images == 0


def test_a_lost_catalog_is_made_again_from_the_objects(site):
    site.publish(batch_of(A, "cơm tấm", name="a.jpg"))
    site.one.commit(batch_of(B, "bún chả", sent=1000))
    site.two.renew(B)
    site.one.commit(batch_of(B, "bún bò", model=NEW), existing_only=True)
    site.one.commit(batch_of(C, "first", sent=time.time()))
    site.one.delete(C)
    site.one.commit(batch_of(C, "again", sent=time.time()))

    def state():
        store, ids = site.two, (A, B, C)
        photos = [(store.get(x, store.newest(x)), store.upload_time(x)) for x in ids]
        searches = [found(store, text) for text in ("com tam", "bun bo", "cha", "again")]
        return photos, searches, store.named("a.jpg"), store.kept_photo(B), store.stats().images

    before = state()
    assert before[1:] == ([[A], [B], [], [C]], [A], f"the file of {B}".encode(), 3)
    assert before[0][1][1] > 1000
    site.lose_catalog()
    assert state() == before


def test_a_delete_holds_while_the_catalog_is_being_made_again(site, postgres):
    site.one.commit(batch_of(A, "phở bò", sent=time.time()))
    postgres(site.catalog)
    with open_shared(site.url) as store:
        store.delete(A)
        follow(store, 60)
        assert not store.holds(A)


def test_features_of_a_photo_that_is_not_kept_never_reach_the_bucket(site):
    site.one.commit(batch_of(A, "phở bò"), existing_only=True)
    assert not list((site.folder / "bucket").rglob("*.shard"))


def test_retention_and_the_limit_apply_only_to_uploads(site):
    for own in (A, B, C):
        site.one.commit(batch_of(own, f"upload {own[0]}", sent=1000))
    site.publish(batch_of(A, "corpus", name="a.jpg"))
    site.two.renew(B)
    used = site.two.stats().upload_bytes
    with pytest.raises(UploadLimit):
        site.one.commit(batch_of("4" * 64, "too much", sent=1000), upload_limit=used)
    assert site.two.expire(before=2000) == 0  # a new catalog may lack renewals
    follow(site.one, 60)
    assert site.two.expire(before=2000) == 2
    assert site.one.get(A, OLD) == reading("corpus") and site.one.kept_photo(A) is None
    assert site.one.holds(B) and not site.one.holds(C)
    assert (site.one.stats().images, site.one.stats().upload_bytes) == (2, used / 3)
    assert not any(map(site.traces, ("too much", "upload 1", "upload 3")))


def test_search_finds_what_one_machine_finds(site, tmp_path):
    signs = [
        "PHỞ BÒ",
        "phố bỏ hoang",
        "bò kho, phở gà",
        "ĐT: 0903 456 789",
        "x" * 3000,
        "it's a & b",
    ]
    with FeatureStore(tmp_path / "local") as local:
        for number, text in enumerate(signs):
            local.commit(batch := batch_of(f"{number:064x}", text, name=f"{number}.jpg"))
            site.publish(batch)
        for text in ("phở bò", "pho bo", "bo pho", "0903456789", "090 345 6789", "'a' & !b", "gỏi"):
            both = search_shared(site.two, text), SearchIndex(local).search(text)
            ours, theirs = ({(int(x.score), x.names, x.lines) for x in hits} for hits in both)
            assert ours == theirs and bool(ours) == (text != "gỏi")
    assert found(site.two, "phở bò")[0] == "0" * 64


def test_damage_is_never_served(site):
    site.publish(batch_of(A, "sound"), batch_of(B, "rotten"))
    site.two.cache.put({(key := make_key(A, OLD)): site.one.record(key)[:-1] + b"?"})
    [shard] = site.traces("rotten")
    shard.write_bytes(shard.read_bytes().replace(b"rotten", b"ROTTEN"))
    assert site.two.get(A, OLD) == reading("sound")
    with pytest.raises(DamagedRecord):
        site.two.get(B, OLD)
    with pytest.raises(DamagedRecord, match=shard.name):
        site.lose_catalog()
    assert site.two.holds(A) and not site.two.holds(B)
    with open_to_delete(site.url) as store:
        assert store.delete(A)


def test_a_cache_keeps_within_its_bound_and_goes_on_taking_records(tmp_path):
    cache, rng, size, kept = Cache(tmp_path, 10**6), random.Random(0), 10**6, []
    for _ in range(600):
        key, record = rng.randbytes(64), rng.randbytes(rng.choice([300, 900, 30_000]))
        cache.put({key: record})
        kept.append(cache.get(key) == record)
    assert (tmp_path / "data.mdb").stat().st_size <= size and sum(kept[300:]) > 270
    cache.sweep([b""], 5)
    assert cache.get(key) is None and cache.swept == 5
    cache.close()


@pytest.mark.parametrize("with_catalog", [True, False])
def test_the_delete_command_reaches_shards_reruns_and_merged_stores(
    site, cli, tmp_path, monkeypatch, with_catalog
):
    files = {"a.png": photo(0), "b.png": photo(1)}
    corpus, gone = write(tmp_path / "corpus", files), image_id(files["a.png"])
    first, second = (Models(("vit",), vision=tiny_vision(tmp_path / f"{n}", n)) for n in (0, 1))
    run([corpus], site.url, first)
    if with_catalog:
        assert "has 2 photos" in cli("store", "index", site.url).stdout
    else:
        assert cli("store", "merge", site.url).returncode == 0
        catch_up(site.one, uploads=False)
        monkeypatch.delenv("SIGNQA_CATALOG")
    assert cli("store", "delete", "a.png", "--store", site.url).stdout.startswith("1 deleted")
    assert site.two.holds(gone) != with_catalog
    if with_catalog:
        assert cli("store", "compact", "--store", site.url).returncode == 0
    assert bool(site.traces("a.png")) != with_catalog
    assert run([corpus], site.url, second) == (1, 1, {})
    follow(site.one, 60)
    assert not site.two.holds(gone) and site.two.named("b.png")
    if not with_catalog:
        assert "1 photos removed" in cli("store", "merge", site.url).stdout
        assert names(tmp_path / "store").keys() == {"b.png"}


def test_a_wrong_catalog_is_named_without_its_password(site, monkeypatch):
    with pytest.raises(StoreError, match=f"belongs to {site.url}"):
        open_shared(f"{site.url}-other")
    wrong = [site.catalog.replace("tests:", f"tests:{start}") for start in ("hush", "p@hush")]
    for address in (*wrong, "hush hush"):
        monkeypatch.setenv("SIGNQA_CATALOG", address)
        with pytest.raises(StoreError, match="catalog") as error:
            open_shared(site.url)
        assert "hush" not in str(error.value)
