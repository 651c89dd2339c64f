"""What the serving benchmarks share: a filled store, and servers on loopback that use it."""

import argparse
import asyncio
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import psutil

from benchmarks.common import SIGNQA, free_port, load_photos
from serving.loadtest.loops import Run, Timing
from serving.loadtest.target import Target
from serving.loadtest.workload import Call, Photo, Sample, queries, stored_calls
from signqa.batching import unwrap
from signqa.pipeline import Pipeline

OURS = (str(SIGNQA), "serve", "--host", "127.0.0.1")
_PATIENCE = 120


class Corpus:
    """The gold file's photos and questions: as `files`, and by id in the pipeline's store."""

    def __init__(self, pipeline: Pipeline, args: argparse.Namespace) -> None:
        self.pipeline = pipeline
        self.files, self.stored = list[Sample](), list[Sample]()
        photos = [photo for photo in load_photos(args) if photo.qa][: args.photos]
        for photo, read in zip(photos, pipeline.read_stream(p.image for p in photos), strict=True):
            questions = [qa.question for qa in photo.qa]
            self.files.append(Sample(Photo(photo.image.name, photo.image.read_bytes()), questions))
            self.stored.append(Sample(unwrap(read).image_id, questions))
        # One stream for the whole run, so that no question is ever asked twice.
        self.queries = queries(self.stored, distinct=True)

    def calls(self, batch: int = 1) -> Iterator[Call]:
        return stored_calls(self.queries, batch)


@contextmanager
def temporary_corpus(args: argparse.Namespace) -> Iterator[Corpus]:
    with tempfile.TemporaryDirectory() as store, Pipeline(store) as pipeline:
        yield Corpus(pipeline, args)


@dataclass(frozen=True)
class Server:
    target: Target
    process: psutil.Process

    def run(self, calls: Iterator[Call], seconds: float) -> Run:
        return Run(self.target, calls, Timing(seconds, timeout=_PATIENCE))

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@asynccontextmanager
async def running(
    command: Sequence[str], corpus: Corpus, env: Mapping[str, str] | None = None
) -> AsyncIterator[Server]:
    port = free_port()
    flags = "--port", str(port), "--store", str(corpus.pipeline.settings.store)
    process = psutil.Popen(
        [*command, *flags], cwd=Path(__file__).parents[1], env=env, stdout=subprocess.DEVNULL
    )
    try:
        async with Target(f"http://127.0.0.1:{port}") as target:
            await _first_answer(target, process, next(corpus.calls()))
            yield Server(target, process)
    finally:
        _stop(process)


async def _first_answer(target: Target, process: psutil.Popen, call: Call) -> None:
    async with asyncio.timeout(_PATIENCE):
        while process.poll() is None:
            with suppress(OSError):
                if (await target.client.send(call.request, _PATIENCE)).status == 200:
                    return
            await asyncio.sleep(0.1)
    sys.exit(f"the server did not start: {' '.join(process.args)}")


def _stop(process: psutil.Popen) -> None:
    """With its children: a peer's worker that lingered would slow the next server."""
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.terminate()
        psutil.wait_procs([process], timeout=15)
        # All stop before any dies, or the others would print tracebacks about it.
        for number, member in product((signal.SIGSTOP, signal.SIGKILL), family):
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
