"""The job on one machine."""

import json
import re
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest

from featurestore.errors import StoreError, StoreFull
from featurestore.store import FeatureStore
from signqa import Pipeline, images
from signqa.cli.main import app
from signqa.errors import SignqaError
from signqa.precompute import files, ledger, progress, stages
from signqa.precompute.ledger import Counts
from signqa.vision.encoder import VisionEncoder
from signqa.vision.regions import RegionDetector
from tests.precompute.helpers import (
    names,
    photo,
    run,
    stalling_list,
    started,
    stored,
    wait_for,
    write,
)
from tests.tiny_vision import tiny_regions


def test_the_command_stores_what_each_model_gives(cli, sign, tiny, tmp_path):
    data = sign.read_bytes()
    write(tmp_path / "corpus", {"phở/BIỂN.JPG": data, "copy.jpg": data, "cut.jpg": data[:999]})
    detr = tiny_regions(tmp_path / "detr")
    result = cli("precompute", "corpus", "--json", "--vision", tiny.vision, "--regions", "detr")
    assert json.loads(result.stdout) == {"read": 1, "cached": 1, "failed": 1}
    assert result.returncode == 1
    assert re.search(r"^signqa: corpus/cut.jpg: .*truncated", result.stderr, re.M)
    with Pipeline(tmp_path / "store") as pipeline:
        found, pixels = pipeline.lookup("phở/BIỂN.JPG"), images.decode(data)
        assert [found.reading] == pipeline.reader.read([pixels])
        assert pipeline.lookup("copy.jpg").image_id == found.image_id
        for model in (VisionEncoder(tiny.vision), RegionDetector(detr)):
            arrays = pipeline.store.get_arrays(found.image_id, model.fingerprint)
            np.testing.assert_equal(dict(arrays), model.extract([pixels])[0])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--features", "ocr,text"], "ocr, words, vit, regions"),
        (["--features", "vit"], "--vision"),
        (["--store", "gs://bucket/store"], "s3://BUCKET/KEY"),
        (["--ray-address", "local"], "HOST:PORT"),
    ],
)
def test_a_bad_setting_is_refused(sign, args, cause):
    with pytest.raises((SignqaError, StoreError), match=cause):
        app(["precompute", str(sign), *args])


def test_python_takes_its_models_from_the_variables(tmp_path, tiny, monkeypatch):
    monkeypatch.setenv("SIGNQA_QUALITY", "fast")
    monkeypatch.setenv("SIGNQA_VISION", str(tiny.vision))
    run([write(tmp_path / "corpus", {"a.png": photo(0)})], tmp_path / "store", None)
    with Pipeline(tmp_path / "store") as pipeline:
        assert not pipeline.lookup("a.png").stale
        assert sorted(pipeline.store.stats().roles.values()) == ["ocr", "vit"]


def test_a_rerun_opens_only_what_changed(tmp_path, tiny, model_runs, monkeypatch):
    corpus = write(tmp_path / "corpus", {f"{n}.png": photo(n) for n in range(4)})
    run([corpus], tmp_path / "store", tiny)
    opened, load = [], files.load
    monkeypatch.setattr(files, "load", lambda location: opened.append(location) or load(location))
    write(corpus, {"0.png": photo(9)})
    (corpus / "1.png").rename(corpus / "moved.png")
    assert run([corpus], tmp_path / "store", tiny) == (1, 3, {})
    assert sorted(opened) == [str(corpus / "0.png"), str(corpus / "moved.png")]
    assert len(model_runs) == 5
    assert names(tmp_path / "store")["0.png"] == images.image_id(photo(9))


def test_only_the_changed_model_runs_again(tmp_path, tiny, upgraded, model_runs):
    corpus = write(tmp_path / "corpus", {f"{n}.png": photo(n) for n in range(3)})
    both = {"features": ("vit", "regions"), "regions": tiny_regions(tmp_path / "detr")}
    run([corpus], tmp_path / "store", replace(tiny, **both))
    model_runs.clear()
    assert run([corpus], tmp_path / "store", replace(upgraded, **both)) == (3, 0, {})
    assert model_runs == [VisionEncoder(upgraded.vision).fingerprint] * 3


def test_duplicates_meet_a_model_once_whenever_they_come(tmp_path, tiny, model_runs, monkeypatch):
    monkeypatch.setattr(ledger, "_FULL_ITEMS", 3)
    corpus = {f"{n}.png": photo(n % 40) for n in range(200)} | {"x.png": b"?", "y.png": b"?"}
    read, cached, failed = run([write(tmp_path / "corpus", corpus)], tmp_path / "store", tiny)
    assert (read, cached, len(failed), len(model_runs)) == (40, 160, 2, 40)
    assert names(tmp_path / "store") == {
        f"{n}.png": images.image_id(photo(n % 40)) for n in range(200)
    }


def test_a_photo_that_crashes_a_model_fails_alone(tmp_path, tiny, monkeypatch):
    extract, poison = VisionEncoder.extract, images.decode(photo(1))

    def crashing(self, pixels):
        assert not any(np.array_equal(each, poison) for each in pixels)
        return extract(self, pixels)

    monkeypatch.setattr(VisionEncoder, "extract", crashing)
    corpus = write(tmp_path / "corpus", {f"{n}.png": photo(n) for n in range(3)})
    read, _, failed = run([corpus], tmp_path / "store", tiny)
    assert (read, list(failed)) == (2, [str(corpus / "1.png")])


def test_finished_photos_are_committed_while_another_is_stuck(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(ledger, "COMMIT_SECONDS", 0.05)
    committed, commit, run_model = threading.Event(), FeatureStore.commit, stages.Extractor._run
    seen = []

    def stuck_on_the_second(*work):
        seen.append(committed.wait(30) if seen else True)
        return run_model(*work)

    monkeypatch.setattr(stages.Extractor, "_run", stuck_on_the_second)
    monkeypatch.setattr(FeatureStore, "commit", lambda *a, **k: commit(*a, **k) or committed.set())
    corpus = write(tmp_path / "corpus", {"a.png": photo(0), "b.png": photo(1)})
    run([corpus], tmp_path / "store", tiny, workers=1)
    assert seen == [True, True]


def test_a_full_disk_stops_the_job(tmp_path, tiny, model_runs, monkeypatch):
    def full(*_, **__):
        raise StoreFull("no room")

    monkeypatch.setattr(ledger, "_FULL_ITEMS", 2)
    monkeypatch.setattr(FeatureStore, "commit", full)
    corpus = write(tmp_path / "corpus", {f"{n}.png": photo(n) for n in range(100)})
    with pytest.raises(StoreFull):
        run([corpus], tmp_path / "store", tiny, workers=2)
    assert len(model_runs) < 20


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_rerun_completes_a_job_that_was_stopped(stop, status, tiny, tmp_path):
    corpus, store = {f"{n}.png": photo(n) for n in range(600)}, tmp_path / "store"
    listing, pipe = stalling_list(write(tmp_path, corpus), list(corpus))
    args = [listing, "--store", store, "--features", "vit", "--vision", tiny.vision]
    with started(*args, cwd=tmp_path) as job, pipe.open("r+b", buffering=0) as held:
        committed = wait_for(lambda: stored(store), job)
        job.send_signal(stop)
        pipe.unlink()
        pipe.write_bytes(photo(600))
        held.close()
        assert "Traceback" not in job.communicate(timeout=60)[1]
    assert job.returncode == status
    done = stored(store)
    assert committed <= done < 600
    assert run([listing], store, tiny) == (601 - done, done, {})
    assert len(names(store)) == 601
    with FeatureStore(store) as opened:
        assert opened.verify() == []


def test_progress_tells_the_rate_and_the_time_left(monkeypatch, capsys):
    described = progress.describe(Counts(read=900, cached=98, failed=2), 46_000, 12.5)
    assert described == "1,000 of 46,000 photos, 2 failed, 12.5/s, 1:00:00 left"
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_FIRST_LINE_SECONDS", 0.01)
    with progress.show_progress(Counts(read=1), [2, 1]):
        wait_for(lambda: "1 of 3 photos" in capsys.readouterr().err)


def test_a_rerun_replaces_only_the_damaged_record(tmp_path, tiny, model_runs):
    corpus = write(tmp_path / "corpus", {"a.png": photo(0)})
    models = replace(tiny, features=("ocr", "vit"), quality="fast")
    run([corpus], tmp_path, models)
    with FeatureStore(tmp_path) as store:
        [own] = store.image_ids()
        for model in store.stats().models:
            sound = store.record(key := bytes.fromhex(own + model))
            store.database.write(lambda x, key=key: x.txn.put(key, b"?", db=x.tables.features))
            model_runs.clear()
            assert run([corpus], tmp_path, models) == (1, 0, {})
            assert (model_runs, store.record(key)) == ([model], sound)
