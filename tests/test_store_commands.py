import base64
import json
import re

import numpy as np
import pytest
from pyarrow import parquet

from featurestore.batch import Batch
from featurestore.maintenance import back_up, merge
from featurestore.shards.folder import ShardFolder
from featurestore.store import FeatureStore
from signqa import Pipeline
from signqa.search.index import SearchIndex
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
    upload,
)


@pytest.fixture
def path(tmp_path):
    with FeatureStore(tmp_path / "store") as store:
        store.commit(sample())
    return store.path


def held(path):
    with FeatureStore(path, create=False) as store:
        assert store.verify() == []
        return contents(store)


def every_byte(path):
    return b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())


def test_stats_and_verify(path, cli):
    stats = json.loads(cli("store", "stats", "--json").stdout)
    assert [stats[name] for name in ("images", "names", "uploads", "format")] == [3, 2, 1, 1]
    assert (stats["models"][MODEL], stats["roles"][REGIONS]) == (2, "regions")
    assert "images: 3" in cli("store", "stats").stdout
    assert cli("store", "verify").returncode == 0
    assert json.loads(cli("store", "stats", "--json", "--store", "none").stdout)["images"] == 0
    assert not path.with_name("none").exists()


def test_compacting_erases_a_deleted_photo_from_every_file(path, cli):
    with FeatureStore(path) as store:
        batch = upload(7, time=5.0, text="xyzzyplugh", size=20_000)
        batch.extend(named(7, "quuxfrob.jpg"))
        store.commit(batch)
        store.put(bulk(range(100, 400)), MODEL)
        SearchIndex(store).update()
        kept = {key: value for key, value in contents(store).items() if key != photo(7)}
    result = cli("store", "delete", "quuxfrob.jpg", "nothing.jpg", photo(8))
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 2)
    assert "merge adds a photo again" in result.stdout
    traces = b"xyzzyplugh", b"quuxfrob", bytes.fromhex(photo(7)), photo(7).encode()
    assert b"xyzzyplugh" in every_byte(path)
    assert cli("store", "compact").returncode == 0
    assert [trace for trace in traces if trace in every_byte(path)] == []
    assert (path / "search" / "index.sqlite").exists()
    assert held(path) == kept


def test_a_backup_keeps_what_expires_and_which_model_is_newest(path, cli, tmp_path):
    with FeatureStore(path) as store:  # in use
        assert "in use" in cli("store", "compact").stderr
        assert cli("store", "compact", "-o", "backups/one").returncode == 0
        with FeatureStore(tmp_path / "backups/one") as backup:
            assert contents(backup) == contents(store)
            assert (backup.expire(101), backup.stats().images) == (1, 2)


def test_dropping_old_features_spares_a_photos_last_ones(path, cli, tmp_path):
    current = Pipeline().reader.fingerprint
    with FeatureStore(path) as store:
        for model in (current, "ee" * 32):
            store.put({photo(4): reading("a")}, model)
    assert "2 old records dropped" in cli("store", "compact", "--drop-old").stdout
    with FeatureStore(path) as store:
        assert [set(store.models_of(photo(x))) for x in (1, 2, 3, 4)] == [
            {NEW_MODEL, REGIONS},
            {MODEL},
            {CROP_MODEL},
            {current},
        ]


def test_a_damaged_new_record_does_not_cost_the_old_one(path, tmp_path):
    file = path / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"0903 456", b"0903 457"))
    assert len(back_up(path, tmp_path / "copy", current=[NEW_MODEL]).damaged) == 1
    with FeatureStore(tmp_path / "copy") as copy:
        assert copy.models_of(photo(1)).keys() == {MODEL, REGIONS}


def test_merge_joins_stores_and_shards(path, cli, tmp_path):
    batch = upload(1, time=5.0, text="PHO BO")
    batch.extend(upload(4, time=5.0))
    with FeatureStore(tmp_path / "other") as other:
        other.commit(batch)
    url = (tmp_path / "bucket").as_uri()
    ShardFolder(url, create=True).publish(named(2, "two.jpg"))
    assert cli("store", "merge", "other", url).stdout.startswith("1 photos added")
    merged = held(path)
    assert cli("store", "merge", "other", url).returncode == 0
    assert held(path) == merged
    with FeatureStore(path) as store:
        assert store.kept_photo(photo(4)) == batch.uploads[1].data
        store.expire(1000)
        assert set(store.image_ids()) == set(map(photo, (1, 2, 3)))


def test_tombstones_outrank_every_source_of_a_merge_despite_damage(path, tmp_path):
    folder = ShardFolder(url := (tmp_path / "bucket").as_uri(), create=True)
    for number in (5, 6):
        folder.publish(Batch(upload(number, time=0).records))
    min(tmp_path.glob("bucket/shards/*")).write_bytes(b"damaged")
    for number in (1, 2):
        folder.bucket.bury(photo(number), 1)
    with FeatureStore(path) as later, FeatureStore(tmp_path / "new") as target:
        merged = merge([ShardFolder(url, create=False), later], target)
        assert set(target.image_ids()) == set(map(photo, (2, 3, 6)))  # 2 is an upload
    assert (merged.dropped, len(merged.damaged)) == (1, 1)


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl"])
def test_export_has_a_row_per_photo_and_model(path, cli, tmp_path, name):
    assert cli("store", "export", name, "--features", "ocr,regions").returncode == 0
    if name.endswith("parquet"):
        table, raw = parquet.read_table(tmp_path / name).to_pylist(), bytes
    else:
        lines = (tmp_path / name).read_text("utf-8").splitlines()
        table, raw = list(map(json.loads, lines)), base64.b64decode
    rows = {row["model"]: row for row in table if row["image_id"] == photo(1)}
    assert (len(table), len(rows)) == (4, 3)
    assert rows[NEW_MODEL]["names"] == ["copy.JPG", "phố/1.jpg"]
    assert [line["text"] for line in rows[NEW_MODEL]["lines"]] == ["PHỞ BÒ", "0903 456 789"]
    assert rows[NEW_MODEL]["lines"][0]["box"][2] == [9, 9]
    arrays = {
        item["name"]: np.frombuffer(raw(item["data"]), item["dtype"]).reshape(item["shape"])
        for item in rows[REGIONS]["arrays"]
    }
    np.testing.assert_equal(arrays, ARRAYS)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("store merge store", "into itself"),
        ("store merge store typo --store new", "no store in"),
        ("store compact -o store", "not empty"),
        ("store compact -o s3://bucket/backup", "local folder"),
        ("store compact --store file:///none --drop-old", "need a local store"),
        ("store export out.csv", "must end in"),
        ("store export out.jsonl --features vit", "no vit features; it has crop, ocr, regions"),
        ("store stats --store s3://bucket/store", "store merge URL"),
        ("search pho --store new", "no store in"),
        ("search ?!", "no letters or digits"),
        ("answer -q gì? --store new", "no store in"),
        ("answer -q gì? -o out.xls", "must end in"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(path, cli, tmp_path, args, cause):
    before = (path / "data.mdb").read_bytes()
    result = cli(*args.split())
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(f"signqa: .*{cause}.*\n", result.stderr)
    assert (path / "data.mdb").read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
