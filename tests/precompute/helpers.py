"""Small photos, and ways to run the job and look at what it stored."""

import io
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from PIL import Image

from featurestore.errors import StoreMissing
from featurestore.store import FeatureStore
from signqa.precompute.job import precompute


def photo(seed):
    file = io.BytesIO()
    Image.frombytes("RGB", (8, 8), random.Random(seed).randbytes(192)).save(file, "PNG")
    return file.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def stalling_list(folder, lines):
    """A list that has a pipe halfway, so that a job cannot end by itself. Also the pipe."""
    pipe, half = folder / "pipe.png", len(lines) // 2
    os.mkfifo(pipe)
    (folder / "list.txt").write_text("\n".join([*lines[:half], pipe.name, *lines[half:]]))
    return folder / "list.txt", pipe


def run(corpus, store, models, **options):
    """Read and cached counts, and each failure's reason by its location."""
    failures = []
    counts = precompute(corpus, store, models, on_failure=failures.append, **options)
    assert counts.failed == len(failures)
    return counts.read, counts.cached, {item.location: item.reason for item in failures}


def names(store):
    """The image id of each corpus name."""
    with FeatureStore(store, create=False) as opened:
        return {source.name: key for key in opened.image_ids() for source in opened.sources_of(key)}


def stored(store):
    with suppress(StoreMissing), FeatureStore(store, create=False) as opened:
        return opened.stats().images
    return 0


@contextmanager
def started(*args, cwd, prelude="", **variables):
    """`signqa precompute` in the background, after the Python code in `prelude`."""
    code = f"{prelude}\nfrom signqa.cli.main import main\nmain()"
    with subprocess.Popen(
        [sys.executable, "-c", code, "precompute", *map(str, args)],
        cwd=cwd,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as job:
        try:
            yield job
        finally:
            job.kill()


def wait_for(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert not process or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result
