"""Rate and time left, on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

from featurestore.errors import StoreError
from signqa.precompute.ledger import Counts

_TICK_SECONDS = 0.5
_RATE_TICKS = 40  # the rate is a recent one, so that skipped photos soon stop flattering it
_FIRST_LINE_SECONDS, _LONGEST_SILENCE = 5.0, 60.0


@contextmanager
def show_progress(counts: Counts, sizes: Iterable[int]) -> Iterator[None]:
    """The total is the sum of `sizes`, which is taken while the job already runs."""
    stop, total = threading.Event(), list[int]()
    threads = [
        threading.Thread(target=_add_up, args=(sizes, total, stop), daemon=True),
        threading.Thread(target=_show, args=(counts, total, stop), daemon=True),
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(5)


def describe(counts: Counts, total: int | None, rate: float) -> str:
    done = counts.total
    if total is None:
        return f"{done:,} photos, {counts.failed:,} failed, {rate:,.1f}/s, still counting"
    total = max(total, done)  # it may be an estimate
    left = timedelta(seconds=round((total - done) / rate)) if rate else "unknown time"
    return f"{done:,} of {total:,} photos, {counts.failed:,} failed, {rate:,.1f}/s, {left} left"


def _add_up(sizes: Iterable[int], total: list[int], stop: threading.Event) -> None:
    if stop.wait(_TICK_SECONDS):
        return
    so_far = 0
    with suppress(StoreError):  # the job meets it too, and reports it
        for size in sizes:
            if stop.is_set():
                return
            so_far += size
        total.append(so_far)


def _show(counts: Counts, totals: list[int], stop: threading.Event) -> None:
    start = time.monotonic()
    samples = deque([(start, 0)], _RATE_TICKS)
    next_line, live = _FIRST_LINE_SECONDS, None
    with ExitStack() as stack:
        while not stop.wait(_TICK_SECONDS):
            now, done, total = time.monotonic(), counts.total, next(iter(totals), None)
            text = describe(counts, total, (done - samples[0][1]) / (now - samples[0][0]))
            samples.append((now, done))
            if sys.stderr.isatty():
                from rich.columns import Columns
                from rich.console import Console
                from rich.live import Live
                from rich.progress_bar import ProgressBar

                live = live or stack.enter_context(
                    Live(
                        console=Console(stderr=True, soft_wrap=True),
                        transient=True,
                        redirect_stdout=False,
                    )
                )
                live.update(Columns([ProgressBar(total, done, width=16), text]))
            elif now - start >= next_line:
                print(text, file=sys.stderr, flush=True)
                next_line += min(next_line, _LONGEST_SILENCE)
