"""Runs the stages on this machine."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from featurestore.batch import Batch
from signqa.backends.graph import photos_at_once
from signqa.precompute.stages import Extractor, Work, decode
from signqa.runtime import Runtime


def run(
    todo: Iterable[Work[bytes]],
    finish: Callable[[list[Work[Batch]]], None],
    extractor: Extractor,
    runtime: Runtime,
    workers: int | None,
) -> None:
    """Each thread takes a photo from file to features, so no core waits for a batch's slowest.

    On a GPU, the graphs batch the threads' calls.
    """
    workers = workers or photos_at_once(runtime)
    pool = ThreadPoolExecutor(workers, "precompute")
    running: set[Future[None]] = set()

    def process(work: Work[bytes]) -> None:
        finish(extractor.extract(decode([work])))

    def wait_until(left: int) -> None:
        while len(running) > left:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                running.remove(future)
                future.result()

    try:
        for work in todo:
            wait_until(2 * workers)
            running.add(pool.submit(process, work))
        wait_until(0)
    finally:
        pool.shutdown(cancel_futures=True)
