"""Opens a cluster's store, and searches it."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from featurestore.shared.cache import Cache
from featurestore.shared.store import SharedStore
from signqa.errors import BadSetting
from signqa.search.index import Hit, best_first, hits
from signqa.search.terms import Syntax, columns, parse_query
from signqa.settings import CATALOG_VARIABLE

CACHE_FOLDER = "cache"
_LONGEST_WORD = 200  # PostgreSQL refuses a word of more than 2,046 bytes


def open_shared(
    url: str, cache: tuple[Path, int] | None = None, on_fill: Callable[[], object] = lambda: None
) -> SharedStore:
    """`cache` is the node's store folder, and the bytes that the cache in it may take."""
    if not (catalog := os.environ.get(CATALOG_VARIABLE)):
        raise BadSetting(f"a shared store needs {CATALOG_VARIABLE}, a PostgreSQL database's URL")
    store = SharedStore(url, catalog, _vector, on_fill)
    if cache:
        store.cache = Cache(cache[0] / CACHE_FOLDER, cache[1])
    return store


def search_shared(store: SharedStore, text: str, limit: int = 20) -> list[Hit]:
    """As `SearchIndex.search`."""
    query = parse_query(text, _TSQUERY)
    return hits(store, query, best_first(query, limit, store.matches))


def _vector(lines: Sequence[str]) -> str:
    """The words come split and folded, so they pass by PostgreSQL's own parser."""
    bare, marked = columns(lines)
    placed = (f"{_quoted(word)}:{place}" for place, word in enumerate(bare.split(), 1))
    return " ".join([*placed, *map(_quoted, marked.split())])


def _every(_: str, phrases: Iterable[str]) -> str:
    """No bare word is a marked one, so both kinds share a vector."""
    return " & ".join(" <-> ".join(map(_quoted, phrase.split())) for phrase in phrases)


def _quoted(word: str) -> str:
    return f"'{word[:_LONGEST_WORD]}'"


_TSQUERY = Syntax(_every, both="&", either="|")
