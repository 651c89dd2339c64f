"""The `signqa store` commands that work on object storage."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from featurestore.errors import DamagedRecord
from signqa.cli.output import print_error, progress_bar, with_progress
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


def compact(url: str) -> None:
    from featurestore.shards.folder import ShardFolder

    folder = ShardFolder(url, create=False)
    count = sum(with_progress(folder.erase_deleted(), len(folder.names), "Compacting"))
    print(f"{folder.bucket.url}: {count} of {len(folder.names)} shards rewritten")


@contextmanager
def open_to_delete(url: str) -> Iterator["SharedStore | ShardStore"]:
    """Without a catalog there are only tombstones to write, which servers find by themselves."""
    if not os.environ.get(CATALOG_VARIABLE):
        from featurestore.shards.store import ShardStore

        with ShardStore(url, create=False) as shards:
            yield shards
        return
    from featurestore.shared.upkeep import catch_up
    from signqa.storing.shared_store import open_shared

    with open_shared(url) as store:
        try:
            catch_up(store, uploads=not store.is_restored())
        except DamagedRecord as error:  # which must not stop a delete
            print_error(error)
        yield store
