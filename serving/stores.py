"""The server's store, local or shared: opening it, searching it, and its chores."""

import threading
import time
from collections.abc import Callable
from functools import partial

from featurestore.errors import StoreError
from featurestore.interface import PhotoStore
from featurestore.shared.store import SharedStore
from featurestore.shared.upkeep import follow, sweep_cache
from featurestore.store import FeatureStore
from serving.config import ServerConfig
from serving.errors import log
from serving.threads import give_way
from signqa.search.index import Hit, SearchIndex
from signqa.storing.shared_store import open_shared, search_shared

_PAUSE_SECONDS = 60
_FOLLOW_SECONDS, _SWEEP_SECONDS = 20, 10


def open_store(config: ServerConfig, on_fill: Callable[[], object] = lambda: None) -> PhotoStore:
    if config.shared_store:
        return open_shared(config.shared_store, (config.settings.store, config.cache_size), on_fill)
    return FeatureStore(config.settings.store)


def search(store: PhotoStore, text: str, limit: int) -> list[Hit]:
    if isinstance(store, SharedStore):
        return search_shared(store, text, limit)
    assert isinstance(store, FeatureStore)
    return SearchIndex(store).search(text, limit)


def start_upkeep(store: PhotoStore, retention: float | None) -> None:
    """In threads that run for as long as the replica does."""
    if isinstance(store, FeatureStore):
        # A search catches up by itself. This keeps that short, and takes deleted text out.
        _repeat("update the search index", SearchIndex(store).update, _PAUSE_SECONDS)
    elif isinstance(store, SharedStore):
        catch_up = partial(follow, store, _FOLLOW_SECONDS)
        _repeat("update the catalog", catch_up, _FOLLOW_SECONDS / 4)
    start_sweeping(store)
    if retention is not None:
        pause = min(retention / 4, _PAUSE_SECONDS)
        _repeat("expire uploads", lambda: store.expire(time.time() - retention), pause)


def start_sweeping(store: PhotoStore) -> None:
    """The one chore that each node with a cache must do for itself."""
    if isinstance(store, SharedStore):
        _repeat("sweep the cache", partial(sweep_cache, store), _SWEEP_SECONDS)


def _repeat(what: str, chore: Callable[[], object], pause: float) -> None:
    def run() -> None:
        give_way()
        while True:
            try:
                chore()
            except StoreError as error:  # a full disk may have room next time
                log.warning("cannot %s: %s", what, error)
            except Exception:  # or uploads would never expire again
                log.exception("cannot %s", what)
            time.sleep(pause)

    threading.Thread(target=run, name="upkeep", daemon=True).start()
