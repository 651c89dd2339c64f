"""The `signqa store` commands that work on object storage."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from signqa.cli.output import progress_bar
from signqa.settings import CATALOG_VARIABLE

if TYPE_CHECKING:
    from featurestore.shards.store import ShardStore
    from featurestore.shared.store import SharedStore


def index(
    url: Annotated[str, typer.Argument(metavar="URL", help="A cluster's shared store.")],
) -> None:
    """Bring the catalog that SIGNQA_CATALOG names up to date with the store's objects."""
    from featurestore.shared.upkeep import catch_up
    from signqa.storing.shared_store import open_shared

    with open_shared(url) as store:
        with progress_bar("Indexing", None) as advance:
            catch_up(store, uploads=True, progress=advance)
        print(f"{store.bucket.url} has {store.stats().images} photos")


def open_to_delete(url: str) -> "SharedStore | ShardStore":
    """Without a catalog there are only tombstones to write, which servers find by themselves."""
    if not os.environ.get(CATALOG_VARIABLE):
        from featurestore.shards.store import ShardStore

        return ShardStore(url, create=False)
    from featurestore.shared.upkeep import catch_up
    from signqa.storing.shared_store import open_shared

    store = open_shared(url)
    catch_up(store, uploads=not store.is_restored())
    return store
