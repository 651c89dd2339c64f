"""A new model's features for photos that are stored already."""

import json
import shutil

import pytest

from featurestore.errors import StoreMissing
from featurestore.store import FeatureStore
from signqa import Pipeline
from signqa.images import image_id
from signqa.storing.cached_reader import Upload
from signqa.vision.encoder import VisionEncoder
from tests.precompute.helpers import photo, run, stored, write


@pytest.mark.parametrize("as_url", [False, True], ids=["folder", "shards"])
def test_photos_are_found_again_wherever_they_were(as_url, tmp_path, tiny, upgraded):
    store = (tmp_path / "store").as_uri() if as_url else tmp_path / "store"
    files = {"same.png": 0, "gone.png": 1, "changed.png": 2, "twin.png": 3, "other twin.png": 3}
    folder = write(tmp_path / "corpus", {name: photo(seed) for name, seed in files.items()})
    packed = [
        shutil.make_archive(root, kind, write(root, {f"ảnh {n}.png": photo(n) for n in seeds}))
        for kind, seeds in {"zip": [4, 5], "gztar": [6, 7], "tar": [8]}.items()
        for root in [tmp_path / kind]
    ]
    assert run([folder, *packed], store, tiny) == (9, 1, {})
    write(folder, {"changed.png": photo(99)})
    for path in (folder / "gone.png", folder / "twin.png", tmp_path / "tar.tar"):
        path.unlink()
    read, _, failed = run(None, store, upgraded)
    assert (read, failed.keys()) == (6, {image_id(photo(n)) for n in (1, 2, 8)})
    assert "changed.png is now another photo" in failed[image_id(photo(2))]
    assert run(None, store, upgraded) == (0, 0, failed)
    assert run(None, store, tiny) == (0, 0, {})  # nobody lost their old features


def test_an_upload_answers_with_the_new_reader(cli, sign, tmp_path):
    with Pipeline(tmp_path / "store") as old:
        upload, unkept = old.read_batch([Upload(sign.read_bytes()), photo(0)])
    result = cli("precompute", "--backfill", "--quality", "fast", "--json")
    assert json.loads(result.stdout) == {"read": 1, "cached": 0, "failed": 1}
    assert unkept.image_id in result.stderr
    with Pipeline(tmp_path / "store", quality="fast") as new:
        assert not new.lookup(upload.image_id).stale
        assert "PHỞ BÒ" in [line.text for line in new.lookup(upload.image_id).lines]
        assert new.lookup(unkept.image_id).stale
        assert new.store.expire(before=2**40) == 1  # it is still only an upload
    assert stored(tmp_path / "store") == 1


def test_a_photo_deleted_meanwhile_stays_deleted(tmp_path, tiny, upgraded, monkeypatch):
    run([write(tmp_path / "corpus", {"a.png": photo(0)})], tmp_path / "store", tiny)

    extract = VisionEncoder.extract

    def delete_and_run(model, pixels):
        with FeatureStore(tmp_path / "store") as store:
            assert store.delete(image_id(photo(0)))
        return extract(model, pixels)

    monkeypatch.setattr(VisionEncoder, "extract", delete_and_run)
    assert run(None, tmp_path / "store", upgraded) == (1, 0, {})
    assert stored(tmp_path / "store") == 0


def test_a_mistyped_store_is_not_made(tmp_path, tiny):
    for store in (tmp_path / "typo", (tmp_path / "typo").as_uri()):
        with pytest.raises(StoreMissing):
            run(None, store, tiny)
    assert not (tmp_path / "typo").exists()
