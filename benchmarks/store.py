"""The store's reads, against pickled `.npy` files and by its size, and the job's figures.

Records are generated. The `.npy` files have the layout of the Vietnamese text-VQA code bases.
"""

import argparse
import hashlib
import os
import random
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import precompute
from benchmarks.common import report
from featurestore.batch import Batch
from featurestore.records import Line, Reading
from featurestore.store import FeatureStore
from signqa.batching import batches

READER, DETECTOR = "01" * 32, "02" * 32
LINES, WORDS_PER_LINE, REGIONS = 8, 4, 36
WORDS = "phở bò gà cơm tấm bún chả nhà thuốc điện thoại đường quận Huệ 0903 456 25"
ROUNDS = 9
TABLE_PHOTOS = 128  # the papers' training batch

Read = Callable[[str], object]


def image_ids(count: int) -> list[str]:
    return [hashlib.sha256(b"%d" % number).hexdigest() for number in range(count)]


def make_reading(rng: random.Random) -> Reading:
    def line() -> Line:
        x, y = rng.randrange(800), rng.randrange(700)
        box = (x, y), (x + 400, y), (x + 400, y + 60), (x, y + 60)
        text = " ".join(rng.choices(WORDS.split(), k=WORDS_PER_LINE))
        return Line(text, box, rng.random(), (200, 30, 30), (250, 250, 240))

    return Reading(1280, 960, tuple(line() for _ in range(LINES)))


def write_both(folder: Path, ids: Sequence[str]) -> None:
    """The same photos in a store, and as two files each."""
    rng, numbers = random.Random(0), np.random.default_rng(0)
    random_array = partial(numbers.random, dtype=np.float32)
    for name in ("ocr", "regions"):
        (folder / name).mkdir()
    with FeatureStore(folder / "store") as store:
        for group in batches(ids, 100):
            batch = Batch()
            for image_id in group:
                reading = make_reading(rng)
                texts = [word for line in reading.lines for word in line.text.split()]
                ocr = {"texts": texts, "scores": [rng.random() for _ in texts]}
                for name, width in (("boxes", 4), ("det_features", 256), ("rec_features", 256)):
                    ocr[name] = random_array((len(texts), width))
                features, boxes = random_array((REGIONS, 2048)), random_array((REGIONS, 4))
                regions = {"region_features": features, "region_boxes": boxes}
                np.save(folder / "ocr" / image_id, ocr)
                np.save(folder / "regions" / image_id, regions | {"width": 1280, "height": 960})
                batch.add_reading(image_id, READER, reading)
                arrays = {"features": features.astype(np.float16), "boxes": boxes}
                batch.add_arrays(image_id, DETECTOR, arrays, "regions")
            store.commit(batch)
    os.sync()


def microseconds(read: Read, ids: Sequence[str]) -> float:
    start = time.perf_counter()
    for image_id in ids:
        assert read(image_id)
    return (time.perf_counter() - start) / len(ids) * 1e6


def in_tables(store: FeatureStore, regions: bool, ids: Sequence[str]) -> float:
    """Microseconds a photo, when random photos are read a batch at a time."""
    start = time.perf_counter()
    for group in batches(ids, TABLE_PHOTOS):
        assert len(store.get_table(group, READER).texts) == LINES * len(group)
        for image_id in group if regions else ():
            assert store.get_arrays(image_id, DETECTOR)
    return (time.perf_counter() - start) / len(ids) * 1e6


def evict(files: Iterable[Path]) -> None:
    """Drops files from the page cache. Their folders' entries stay, which favours small files."""
    for file in files:
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def against_files(folder: Path, count: int) -> list[dict[str, object]]:
    ids, rng = image_ids(count), random.Random(1)
    write_both(folder, ids)

    def from_files(regions: bool, image_id: str) -> object:
        kinds = ("ocr", "regions") if regions else ("ocr",)
        return [np.load(f"{folder}/{k}/{image_id}.npy", allow_pickle=True).item() for k in kinds]

    def from_store(store: FeatureStore, regions: bool, lines: bool) -> Read:
        get = store.get if lines else store.get_columns
        if regions:
            return lambda image_id: get(image_id, READER) and store.get_arrays(image_id, DETECTOR)
        return lambda image_id: get(image_id, READER)

    def one_round(regions: bool, cold: bool) -> list[float]:
        """The time for the files, columns, a `Reading` with every `Line`, and tables."""
        # A cold round reads few photos, as in a corpus much larger than memory.
        chosen = rng.sample(ids, count // 40 if cold else count)

        def timed(read: Read) -> float:
            if not cold:
                microseconds(read, ids)
            return microseconds(read, chosen)

        if cold:
            evict(folder.glob("*/*.npy"))
        times = [timed(partial(from_files, regions))]
        for lines in (False, True):
            if cold:
                evict([folder / "store" / "data.mdb"])
            with FeatureStore(folder / "store") as store:
                times.append(timed(from_store(store, regions, lines)))
        if cold:
            evict([folder / "store" / "data.mdb"])
        with FeatureStore(folder / "store") as store:
            if not cold:
                in_tables(store, regions, ids)
            times.append(in_tables(store, regions, chosen))
        return times

    rows = []
    for cold in (False, True) if hasattr(os, "posix_fadvise") else (False,):
        for regions in (True, False):
            times = [one_round(regions, cold) for _ in range(ROUNDS)]
            files, columns, lines, table = map(statistics.median, zip(*times, strict=True))
            rows.append(
                {
                    "read": ("ocr_and_regions" if regions else "ocr") + "_cold" * cold,
                    "npy_us": round(files, 1),
                    "columns_us": round(columns, 2),
                    "columns_speedup": round(files / columns, 1),
                    "every_line_us": round(lines, 2),
                    "every_line_speedup": round(files / lines, 1),
                    "table_us": round(table, 2),
                    "table_speedup": round(files / table, 1),
                }
            )
    return rows


def by_size(folder: Path, sizes: Sequence[int]) -> list[float]:
    """The time of a random read of OCR columns in a store of each size. Their rounds take turns."""
    rng = random.Random(2)
    readings = [make_reading(rng) for _ in range(1000)]
    ids, stores = image_ids(max(sizes)), [FeatureStore(folder / str(size)) for size in sizes]
    for store, size in zip(stores, sizes, strict=True):
        # Few, large commits: this is about reading.
        for group in batches(ids[:size], 250_000):
            store.put({image_id: rng.choice(readings) for image_id in group}, READER)
    rounds = [
        [
            # A request brings its id with it, so the ids are copied to lie together in memory.
            microseconds(
                partial(store.get_columns, fingerprint=READER),
                " ".join(rng.choices(ids[:size], k=20_000)).split(),
            )
            for store, size in zip(stores, sizes, strict=True)
        ]
        for _ in range(ROUNDS)
    ]
    for store in stores:
        store.close()
    return [round(statistics.median(times), 2) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=2000, help="compared with .npy files")
    parser.add_argument("--records", type=int, default=1_000_000, help="in the large store")
    parser.add_argument("--folder", type=Path, help="for 4 GB of files; default: the temporary one")
    parser.add_argument("--images", type=Path, metavar="DIR", help="photos for the job's figures")
    parser.add_argument("--no-job", action="store_true", help="leave out the job's figures")
    args = parser.parse_args()
    with TemporaryDirectory(dir=args.folder) as folder:
        rows = against_files(Path(folder), args.photos)
    with TemporaryDirectory(dir=args.folder) as folder:
        small, large = by_size(Path(folder), (10_000, args.records))
    print(f"OCR columns: {small} us among 10,000 records, {large} us among {args.records:,}")
    summary = {
        f"{row['read']}_{form}_vs_npy": row[f"{form}_speedup"]
        for row in rows
        for form in ("table", "columns", "every_line")
    }
    summary |= {"read_us_small": small, "read_us_large": large}
    summary["read_growth"] = round(large / small, 2)
    if not args.no_job:
        summary |= precompute.measure(args.images)
    report(rows, **summary)


if __name__ == "__main__":
    main()
