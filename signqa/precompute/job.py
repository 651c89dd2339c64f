"""Puts a run together: a plan, a store, and a place to run the stages."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import chain

from featurestore.shards.store import ShardStore
from featurestore.shards.urls import is_url
from featurestore.store import FeatureStore
from signqa.errors import SignqaError
from signqa.precompute import cluster, local, sources
from signqa.precompute.files import Failure
from signqa.precompute.ledger import Counts, Ledger
from signqa.precompute.plans import Backfill, Corpus, Store
from signqa.precompute.progress import show_progress
from signqa.precompute.stages import Extractor, Models
from signqa.ray_address import check_address
from signqa.search.index import SearchIndex
from signqa.settings import Settings, StrPath


def precompute(
    corpus: Sequence[StrPath] | None,
    store: StrPath | None = None,
    models: Models | None = None,
    *,
    ray_address: str | None = None,
    workers: int | None = None,
    on_failure: Callable[[Failure], None] = lambda _: None,
    progress: bool = False,
) -> Counts:
    """Stores the features that a corpus lacks; with None, those that the stored photos lack.

    `store` is a folder or a URL. `models` defaults to what the `SIGNQA_*` variables name.
    Faults of the store, a bundle or the device are raised.
    """
    models = models or Models.of(Settings.resolve(store="."))  # their store may be a URL
    extractor = Extractor(models)
    fingerprints = extractor.fingerprints
    if ray_address:
        check_address(ray_address)
    given = [os.fspath(source) for source in corpus or ()]
    sources.check(given)
    entries = sources.entries(given)
    if (first := next(entries, None)) is None and corpus is not None:
        raise SignqaError(f"there are no photos in {', '.join(given)}")
    counts = Counts()
    with _open_store(store, corpus is not None) as opened:
        backfill = Backfill(opened, fingerprints)
        if first is None:
            found, sizes = backfill.scan(), backfill.counts()
        else:
            found = Corpus(opened, fingerprints).scan(chain([first], entries))
            sizes = sources.counts(given)
        with (
            show_progress(counts, sizes) if progress else nullcontext(),
            Ledger(opened, fingerprints, counts, on_failure, corpus is None) as ledger,
        ):
            todo = ledger.admit(found)
            if ray_address:
                cluster.run(todo, ledger.finish, models, fingerprints, ray_address, workers)
            else:
                local.run(todo, ledger.finish, extractor, models.runtime, workers)
        for failure in backfill.not_in_archives():
            ledger.fail(failure)
        if counts.read and isinstance(opened, FeatureStore):
            SearchIndex(opened).update()  # or the first search would have to
    return counts


def _open_store(store: StrPath | None, create: bool) -> Store:
    if isinstance(store, str) and is_url(store):
        return ShardStore(store, create)
    return FeatureStore(Settings.resolve(store).store, create)
