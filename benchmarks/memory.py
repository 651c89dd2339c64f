"""Peak memory while reading many 12-megapixel photos, made by enlarging the photos given."""

import argparse
import io
import resource
import tempfile
import time
from itertools import cycle, islice

from PIL import Image

from benchmarks.common import add_gold_arguments, as_new, load_photos, megabytes, report
from signqa.batching import unwrap
from signqa.images import decode
from signqa.pipeline import Pipeline

PIXELS = 12_000_000
DISTINCT = 40


def enlarged(data: bytes) -> bytes:
    image, file = Image.fromarray(decode(data)), io.BytesIO()
    scale = (PIXELS / (image.width * image.height)) ** 0.5
    image.resize([round(side * scale) for side in image.size]).save(file, "JPEG", quality=90)
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--photos", type=int, default=1000)
    args = parser.parse_args()
    files = [enlarged(photo.image.read_bytes()) for photo in load_photos(args)[:DISTINCT]]
    rows, start = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as store, Pipeline(store) as pipeline:
        stream = pipeline.read_stream(map(as_new, islice(cycle(files), args.photos)))
        for done, _ in enumerate(map(unwrap, stream), 1):
            if done % max(args.photos // 5, 1) == 0:
                peak = megabytes(resource.getrusage(resource.RUSAGE_SELF))
                rate = round(done / (time.perf_counter() - start), 2)
                rows.append({"photos": done, "peak_mb": peak, "photos_per_second": rate})
    report(rows)


if __name__ == "__main__":
    main()
