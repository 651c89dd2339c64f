"""The store's chores, in threads that run for as long as the replica does."""

import threading
import time
from collections.abc import Callable

from featurestore.errors import StoreError
from serving.errors import log
from serving.threads import give_way
from signqa.pipeline import Pipeline

_PAUSE_SECONDS = 60


def start_upkeep(pipeline: Pipeline, retention: float | None) -> None:
    # A search catches up by itself. This keeps that short, and takes deleted text out of the index.
    _repeat("update the search index", pipeline.index.update, _PAUSE_SECONDS)
    if retention is not None:
        pause = min(retention / 4, _PAUSE_SECONDS)
        _repeat("expire uploads", lambda: pipeline.store.expire(time.time() - retention), pause)


def _repeat(what: str, chore: Callable[[], object], pause: float) -> None:
    def run() -> None:
        give_way()
        while True:
            try:
                chore()
            except StoreError as error:  # a full disk may have room next time
                log.warning("cannot %s: %s", what, error)
            time.sleep(pause)

    threading.Thread(target=run, name="upkeep", daemon=True).start()
