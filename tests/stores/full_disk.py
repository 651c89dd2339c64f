"""Fills the small disk at `sys.argv[1]`, and fails unless the store copes."""

import sys
from contextlib import suppress
from pathlib import Path

import pytest

from featurestore.errors import StoreFull
from featurestore.maintenance import compact
from featurestore.store import FeatureStore
from signqa.search.index import SearchIndex
from tests.stores.samples import MODEL, bulk, contents, photo

disk = Path(sys.argv[1])
path, ballast = disk / "store", disk / "ballast"
ballast.write_bytes(bytes(6 << 20))

with FeatureStore(path) as store:
    with pytest.raises(StoreFull, match="no room"):
        for committed in range(0, 10_000, 50):
            store.put(bulk(range(committed, committed + 50)), MODEL)
    assert store.stats().images == committed > 0
    with suppress(OSError), (disk / "rest").open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    with pytest.raises(StoreFull):
        SearchIndex(store).search("pho")
    before = contents(store)

with pytest.raises(StoreFull):
    FeatureStore(disk / "another")
with pytest.raises(StoreFull):
    compact(path)

with FeatureStore(path) as store:
    assert contents(store) == before
    assert store.verify() == []
    assert store.delete(photo(0))
    ballast.unlink()
    store.put(bulk(range(committed, committed + 50)), MODEL)
    assert len(SearchIndex(store).search("pho", limit=10_000)) == committed + 49
