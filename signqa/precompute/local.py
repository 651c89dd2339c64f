"""Runs the stages on this machine."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from featurestore.batch import Batch
from signqa.batching import batches
from signqa.graph import CORES
from signqa.precompute.stages import GPU_BATCH, Extractor, Work, decode


def run(
    todo: Iterable[Work[bytes]],
    finish: Callable[[list[Work[Batch]]], None],
    extractor: Extractor,
    device: str,
    workers: int | None,
) -> None:
    """Each thread takes a photo from file to features, so no core waits for a batch's slowest."""
    workers = workers or CORES
    pool = ThreadPoolExecutor(workers, "precompute")
    running: set[Future[None]] = set()

    def process(batch: list[Work[bytes]]) -> None:
        finish(extractor.extract(decode(batch)))

    def wait_until(left: int) -> None:
        while len(running) > left:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                running.remove(future)
                future.result()

    try:
        for batch in batches(todo, GPU_BATCH if device == "cuda" else 1):
            wait_until(2 * workers)
            running.add(pool.submit(process, batch))
        wait_until(0)
    finally:
        pool.shutdown(cancel_futures=True)
