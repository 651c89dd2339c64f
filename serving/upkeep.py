"""The store's chores, in a thread that runs for as long as the replica does."""

import threading
import time
from collections.abc import Callable

from featurestore.errors import StoreError
from serving.errors import log
from signqa.pipeline import Pipeline

_LONGEST_PAUSE = 60


def start_upkeep(pipeline: Pipeline, retention: float | None) -> None:
    """Brings the search index up to date, and from then on expires uploads."""
    _start(lambda: _attempt("update the search index", lambda: pipeline.index.update()))
    if retention is not None:
        _start(lambda: _expire(pipeline, retention))


def _expire(pipeline: Pipeline, retention: float) -> None:
    while True:
        _attempt("expire uploads", lambda: pipeline.store.expire(time.time() - retention))
        time.sleep(min(retention / 4, _LONGEST_PAUSE))


def _start(chore: Callable[[], None]) -> None:
    threading.Thread(target=chore, name="upkeep", daemon=True).start()


def _attempt(what: str, chore: Callable[[], object]) -> None:
    try:
        chore()
    except StoreError as error:  # a full disk may have room next time
        log.warning("cannot %s: %s", what, error)
