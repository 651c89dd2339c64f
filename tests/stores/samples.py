"""Made-up records for the store's tests. Run as a module, it writes the current format's sample."""

import hashlib
import multiprocessing
from pathlib import Path

import numpy as np

from featurestore.batch import Batch
from featurestore.codec import FORMAT_VERSION
from featurestore.records import CROP, Line, Reading, Source
from featurestore.store import FeatureStore

MODEL, NEW_MODEL, CROP_MODEL, REGIONS = "aa" * 32, "0b" * 32, "cc" * 32, "dd" * 32
ARRAYS = {
    "labels": np.array([1, 2, 3], np.uint8),
    "features": np.arange(12, dtype=np.float16).reshape(3, 4) / 8,
}


def photo(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def reading(*texts):
    box = (0, 0), (9, 0), (9, 9), (0, 9)
    return Reading(640, 480, tuple(Line(t, box, 0.9, (0, 0, 0), (255, 255, 255)) for t in texts))


def bulk(numbers):
    return {photo(number): reading(f"phở {number} " * 100) for number in numbers}


def source(name, corpus="/corpus", stamp="1:2"):
    return Source(name, f"{corpus}/{name}", stamp)


def named(number, *names, **details):
    batch = Batch()
    for name in names:
        batch.add_source(photo(number), source(name, **details))
    return batch


def upload(number, time, text="bún chả", size=1000):
    batch = Batch()
    batch.add_reading(photo(number), MODEL, reading(text))
    batch.add_upload(photo(number), (text.encode() * size)[:size], time)
    return batch


def sample():
    """Photo 1 is in a corpus twice and has three models, 2 is an upload, and 3 is a line crop."""
    batch = named(1, "phố/1.jpg", "copy.JPG")
    batch.add_reading(photo(1), MODEL, reading("PHO BO"))
    batch.add_reading(photo(1), NEW_MODEL, reading("PHỞ BÒ", "0903 456 789"))
    batch.add_arrays(photo(1), REGIONS, ARRAYS, "regions")
    batch.extend(upload(2, time=100.0))
    batch.add_reading(photo(3), CROP_MODEL, reading("cắt"), CROP)
    return batch


def contents(store):
    """All that a store says of its photos, for comparing two."""
    return {
        image_id: (
            [
                (model, role, store.record(bytes.fromhex(image_id + model)))
                for model, role in store.models_of(image_id).items()
            ],
            store.sources_of(image_id),
            store.upload_time(image_id),
            store.kept_photo(image_id),
        )
        for image_id in store.image_ids()
    }


def start(function, *args):
    """Runs `function(*args, pipe)` in another process. Returns it and the pipe's other end."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=function, args=(*args, sender), daemon=True)
    process.start()
    sender.close()
    return process, receiver


def write_batches(path, count, committed):
    """A hundred named photos to a commit."""
    with FeatureStore(path) as store:
        for index in range(count):
            batch = Batch()
            for number in range(100 * index, 100 * index + 100):
                batch.add_reading(photo(number), MODEL, bulk([number])[photo(number)])
                batch.extend(named(number, f"{number}.jpg"))
            store.commit(batch)
            committed.send(index)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format{FORMAT_VERSION}")
    folder.mkdir()  # a released format's sample must never change
    with FeatureStore(folder) as store:
        store.commit(sample())
    (folder / "lock.mdb").unlink()
    (folder / "batch").write_bytes(sample().to_bytes())
