"""The figures of `docs/cluster.md`: each placement's speed, and the shared store's by its size.

The store's records are generated. It needs an unused URL, and an empty database in SIGNQA_CATALOG,
and leaves both filled.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from benchmarks import placements
from benchmarks.common import add_gold_arguments, report, show
from benchmarks.store import READER, image_ids, make_reading
from featurestore.batch import Batch
from featurestore.records import Source
from featurestore.shards.folder import ShardFolder
from featurestore.shared.upkeep import catch_up
from signqa.batching import batches
from signqa.storing.shared_store import open_shared, search_shared

SHARD_PHOTOS, SAMPLES, FILE_BYTES = 2000, 200, 200_000


def median_ms(call: Callable[[str], object], items: Iterable[str]) -> float:
    times = []
    for item in items:
        start = time.perf_counter()
        call(item)
        times.append(time.perf_counter() - start)
    return round(1000 * statistics.median(times), 2)


def measure(url: str, ids: list[str], known: int, uploads: list[str]) -> dict[str, object]:
    """Grows the corpus from `known` photos to all of `ids`."""
    rng, shards = random.Random(0), ShardFolder(url, create=True)
    readings = [make_reading(rng) for _ in range(500)]
    for group in batches(ids[known:], SHARD_PHOTOS):
        batch = Batch()
        for image_id in group:
            batch.add_reading(image_id, READER, rng.choice(readings))
            batch.add_source(image_id, Source(f"{image_id[:12]}.jpg", f"/{image_id[:12]}.jpg", ""))
        shards.publish(batch)
    with open_shared(url) as store:
        start = time.perf_counter()
        catch_up(store, uploads=False)
        rate = (len(ids) - known) / (time.perf_counter() - start)
        store.catalog.rows("ANALYZE")
        size = store.catalog.value(
            "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        )
    with TemporaryDirectory() as folder:
        start, sample = time.perf_counter(), rng.sample(ids, SAMPLES)
        with open_shared(url, (Path(folder), 10**9)) as store:
            store.get(ids[0], READER)
            first = time.perf_counter() - start

            def upload(image_id: str) -> None:
                batch = Batch()
                batch.add_reading(image_id, READER, readings[0])
                batch.add_upload(image_id, bytes(FILE_BYTES), time.time())
                store.commit(batch)

            return {
                "photos": len(ids),
                "indexed_per_s": round(rate),
                "catalog_bytes_each": round(size / len(ids)),
                "open_and_first_read_ms": round(1000 * first),
                "miss_ms": median_ms(lambda own: store.get(own, READER), sample),
                "hit_ms": median_ms(lambda own: store.get(own, READER), sample),
                "upload_ms": median_ms(upload, uploads),
                "search_common_ms": median_ms(lambda x: search_shared(store, x), ["pho bo"] * 5),
                "search_absent_ms": median_ms(lambda x: search_shared(store, x), ["pho lau"] * 5),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help="such as s3://BUCKET/PREFIX; default: no store")
    parser.add_argument("--corpus", type=int, default=100_000, help="photos in the larger store")
    add_gold_arguments(parser)
    parser.add_argument("--photos", type=int, default=8, help="that the placements are asked about")
    parser.add_argument("--seconds", type=float, default=6, help="of full load on a placement")
    args = parser.parse_args()
    if args.url:
        with open_shared(args.url) as store:  # first, so that a slip costs no wait
            if store.bucket.shards():
                sys.exit(f"{args.url} is in use")
    placed = uvloop.run(placements.measure(args, args.seconds))
    if not args.url:
        report(placed)
        return
    show(placed)
    ids, small = image_ids(args.corpus + SAMPLES), max(args.corpus // 100, SAMPLES)
    corpus, uploads = ids[: args.corpus], ids[args.corpus :]
    first = measure(args.url, corpus[:small], 0, uploads[::2])
    report([first, measure(args.url, corpus, small, uploads[1::2])], placements=placed)


if __name__ == "__main__":
    main()
