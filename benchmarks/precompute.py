"""The precompute job: its speed beside the bare reader's, a rerun's, and its memory at scale.

Each job is one whole `signqa precompute` process, start-up included.
The last line of output is the figures in JSON.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.common import EXAMPLES, SIGNQA, as_new, report
from benchmarks.two_nodes import two_nodes
from featurestore.batch import Batch
from featurestore.records import Source
from featurestore.shards.store import ShardStore
from featurestore.store import FeatureStore
from signqa import images, photos
from signqa.backends.graph import CORES, parallel_map
from signqa.batching import batches
from signqa.precompute import files
from signqa.reading.reader import Reader

PARTS = ("local", "ray", "memory")
_BARE_BATCH = 32 * CORES  # large, so that the wait for a batch's last photo hardly counts
_NEW_PHOTOS = 24


def measure(
    folder: Path | None = None,
    count: int = 1000,
    parts: Sequence[str] = PARTS,
    records: tuple[int, int] = (10_000, 1_000_000),
) -> dict[str, float]:
    """On at least `count` photos, made by repeating those in `folder` under new ids."""
    paths = islice(photos.find([str(folder or EXAMPLES)]), count)
    samples = [photos.load(path) for path in paths]
    figures: dict[str, float] = {}
    if {"local", "ray"} & set(parts):
        figures |= _speed(samples, -(-count // len(samples)) * len(samples), parts)
    if "memory" in parts:
        figures |= _memory(samples, records)
    report([{"figure": name, "value": round(value, 2)} for name, value in figures.items()])
    return figures


def _speed(samples: list[bytes], count: int, parts: Sequence[str]) -> dict[str, float]:
    bare = _bare_rate(samples)
    figures = {"photos": count, "bare_reader_per_second": bare}
    with tempfile.TemporaryDirectory() as name:
        corpus = _write_photos(Path(name, "corpus"), samples, count)
        if "local" in parts:
            args: list[str | Path] = [corpus, "--store", f"{name}/local"]
            first = _timed(args, read=count)
            rerun = statistics.median(_timed(args, read=0) for _ in range(3))
            figures["job_per_second"] = count / first
            figures["job_percent_of_bare"] = 100 * count / first / bare
            figures["rerun_seconds"] = rerun
            figures["rerun_speedup"] = first / rerun
        if "ray" in parts:
            with two_nodes(CORES) as cluster:
                args = [corpus, "--store", f"{name}/ray", "--ray-address", cluster.address]
                rate = count / _timed(args, read=count, **cluster.variables)
            figures["ray_job_per_second"] = rate
            figures["ray_job_percent_of_bare"] = 100 * rate / bare
    return figures


def _bare_rate(samples: list[bytes]) -> float:
    """Files in memory to readings, on every core, with the models loaded and no store."""
    reader = Reader()
    reader.read([images.decode(data) for data in samples[:CORES]])
    work = samples * -(-2 * _BARE_BATCH // len(samples))
    start = time.perf_counter()
    for batch in batches(work, _BARE_BATCH):
        reader.read(parallel_map(images.decode, batch))
    return len(work) / (time.perf_counter() - start)


def _memory(samples: list[bytes], records: tuple[int, int]) -> dict[str, float]:
    """Resumes a job that has all but a few photos of one flat folder stored."""
    figures = {}
    for size in records:
        with tempfile.TemporaryDirectory() as name:
            corpus = _write_photos(Path(name, "corpus"), samples, _NEW_PHOTOS)
            stores = {"folder": f"{name}/store", "shards": Path(name, "shards").as_uri()}
            _generate(corpus, stores, size, samples[0])
            for kind, store in stores.items():
                _, private, resident = _run([corpus, "--store", store], _NEW_PHOTOS, watch=True)
                figures[f"{kind}_private_mb_at_{size}"] = private / 1e6
                figures[f"{kind}_resident_mb_at_{size}"] = resident / 1e6
    for kind in stores:
        small, large = (figures[f"{kind}_private_mb_at_{size}"] for size in records)
        figures[f"{kind}_private_memory_ratio"] = large / small
    return figures


def _generate(corpus: Path, stores: dict[str, str], size: int, sample: bytes) -> None:
    """Empty files stand for the stored photos: the job must not open them."""
    reader = Reader()
    [reading] = reader.read([images.decode(sample)])
    with FeatureStore(stores["folder"]) as folder, ShardStore(stores["shards"]) as shards:
        for numbers in batches(range(size), 10_000):
            batch = Batch()
            for number in numbers:
                path, key = corpus / f"stored-{number}.jpg", images.image_id(b"%d" % number)
                path.touch()
                batch.add_reading(key, reader.fingerprint, reading)
                batch.add_source(key, Source(path.name, str(path), files.stamp(str(path))))
            folder.commit(batch)
            for start in range(0, len(numbers), 50):  # about one commit of a small machine
                shards.commit(Batch(batch.records[start:][:50], batch.sources[start:][:50]))


def _write_photos(folder: Path, samples: list[bytes], count: int) -> Path:
    folder.mkdir()
    for number, data in enumerate(islice(cycle(samples), count)):
        (folder / f"{number}.jpg").write_bytes(as_new(data))
    return folder


def _timed(args: list[str | Path], read: int, **variables: str) -> float:
    return _run(args, read, watch=False, **variables)[0]


def _run(
    args: list[str | Path], read: int, watch: bool, **variables: str
) -> tuple[float, int, int]:
    """The seconds taken and, if watched, the peaks of private and of all resident bytes."""
    start, private, resident = time.perf_counter(), 0, 0
    command = [SIGNQA, "precompute", "--json", *args]
    with psutil.Popen(command, stdout=subprocess.PIPE, env={**os.environ, **variables}) as job:
        while watch and job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = job.memory_info()
                # The rest are cached pages of files, the store's above all.
                private = max(private, memory.rss - getattr(memory, "shared", 0))
                resident = max(resident, memory.rss)
            time.sleep(0.02)
        output = job.communicate()[0]
    if job.returncode or json.loads(output)["read"] != read:
        sys.exit(f"the job should have read {read} photos: {output!r}")
    return time.perf_counter() - start, private, resident


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, metavar="DIR", help="default: the example sign")
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--records", nargs=2, type=int, default=(10_000, 1_000_000))
    args = parser.parse_args()
    measure(args.images, args.photos, args.parts, args.records)


if __name__ == "__main__":
    main()
