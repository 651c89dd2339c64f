"""Finds photos by their text, on an SQLite FTS5 index that follows the store's change log."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from featurestore.changes import START, changes_after, latest_mark
from featurestore.database import INDEX_FOLDER
from featurestore.disk import store_errors
from featurestore.errors import DamagedRecord, StoreError, StoreFull
from featurestore.interface import PhotoStore, side_by_side
from featurestore.maintenance import Progress
from featurestore.records import OCR, Line
from featurestore.store import FeatureStore
from signqa.batching import batches
from signqa.results import line_json
from signqa.search.terms import REVISION, Query, columns, parse_query

Result = TypeVar("Result")

_STEP = 4096  # photos per transaction, so that a killed update keeps most of its work
_WAIT_SECONDS = 3600  # for another process's update, which does this one's work
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# A photo's row in `words` is its count of words, and then these bits for its number. Matches so
# come shortest first, and a search stops at its limit. BM25 would have to visit them all.
_NUMBER_BITS = 40
_TABLES = {
    "state": "TABLE state (mark BLOB NOT NULL)",
    "photos": "TABLE photos (number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, length INTEGER)",
    # The words come split and folded, and this tokeniser leaves them so.
    "words": "VIRTUAL TABLE words USING fts5(bare, marked, tokenize = ascii, columnsize = 0)",
}
_SHORTEST = f"""
    SELECT id, length FROM (
        SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid LIMIT ?
    ) AS best JOIN photos ON number = best.rowid % {1 << _NUMBER_BITS} ORDER BY length, id
"""


@dataclass(frozen=True, slots=True)
class Hit:
    """`names` are the photo's corpus names; `lines` are those with a word of the query."""

    image_id: str
    score: float
    names: tuple[str, ...]
    lines: tuple[Line, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "image_id": self.image_id,
            "score": round(self.score, 4),
            "names": list(self.names),
            "lines": [line_json(line) for line in self.lines],
        }


class SearchIndex:
    """Safe across threads and processes: each call has its own connection."""

    def __init__(self, store: FeatureStore) -> None:
        self._store = store
        self.file = store.path / INDEX_FOLDER / "index.sqlite"

    def search(self, text: str, limit: int = 20) -> list[Hit]:
        """Sees every commit before the call. Raises `BadQuestion`."""
        query = parse_query(text)
        return hits(self._store, query, self._run(partial(self._rank, query, limit)))

    def update(self, progress: Progress = None) -> None:
        """Catches up with the store."""
        self._run(partial(self._catch_up, progress=progress))

    def rebuild(self, progress: Progress = None) -> None:
        self._run(partial(self._catch_up, progress=progress, afresh=True))

    def _run(self, action: Callable[[sqlite3.Connection], Result], heal: bool = True) -> Result:
        with store_errors(self._store.path):
            self.file.parent.mkdir(mode=0o700, exist_ok=True)
            try:
                with closing(sqlite3.connect(self.file, _WAIT_SECONDS, isolation_level=None)) as db:
                    return action(db)
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if not (heal and code in _DAMAGED):
                    kind = StoreFull if code == sqlite3.SQLITE_FULL else StoreError
                    raise kind(f"cannot use the search index {self.file}: {error}") from error
            self.file.unlink(missing_ok=True)
        return self._run(action, heal=False)

    def _rank(self, query: Query, limit: int, db: sqlite3.Connection) -> dict[str, float]:
        self._catch_up(db)

        def matches(expression: str, most: int) -> Iterable[tuple[str, float]]:
            found = db.execute(_SHORTEST, (expression, most))
            return ((photo.hex(), 1 / (1 + length)) for photo, length in found)

        return best_first(query, limit, matches)

    def _catch_up(
        self, db: sqlite3.Connection, progress: Progress = None, afresh: bool = False
    ) -> None:
        # The goal is fixed first, or a busy writer could keep a search waiting for ever.
        goal = latest_mark(self._store)
        done = not afresh and _saved_mark(db) == goal
        while not done:
            with db:
                db.execute("BEGIN IMMEDIATE")
                mark = None if afresh else _saved_mark(db)
                if mark is None:
                    _empty(db)
                changes = None if afresh else changes_after(self._store, mark or START, _STEP)
                if changes is None:
                    _empty(db)
                    # Commits during the scan are past this mark, so they are indexed later.
                    mark, done = latest_mark(self._store), True
                    self._index(db, self._store.image_ids(OCR), progress)
                else:
                    mark, done = changes.mark, changes.mark >= goal or not changes.image_ids
                    self._index(db, sorted(changes.image_ids), progress)
                db.execute("UPDATE state SET mark = ?", (mark,))

    def _index(self, db: sqlite3.Connection, image_ids: Iterable[str], progress: Progress) -> None:
        for group in batches(image_ids, _STEP):
            rows = []
            for image_id in group:
                _forget(db, photo := bytes.fromhex(image_id))
                found = _newest(self._store, self._store.get_columns, image_id)
                if found and found.texts:
                    bare, marked = columns(found.texts)
                    length = bare.count(" ") + 1
                    added = db.execute("INSERT INTO photos VALUES (NULL, ?, ?)", (photo, length))
                    rows.append((_row(added.lastrowid or 0, length), bare, marked))
                if progress:
                    progress(1)
            # FTS5 starts a new segment whenever a row comes out of order.
            db.executemany("INSERT INTO words (rowid, bare, marked) VALUES (?, ?, ?)", sorted(rows))


def best_first(
    query: Query, limit: int, matches: Callable[[str, int], Iterable[tuple[str, float]]]
) -> dict[str, float]:
    """Scores by image id. `matches` ranks below 1, so it orders photos only within their tier."""
    scores: dict[str, float] = {}
    for floor, expression in query.tiers:
        if len(scores) >= limit:
            break
        for image_id, rank in matches(expression, min(limit + len(scores), 1 << 62)):
            scores.setdefault(image_id, floor + rank)
    return dict(list(scores.items())[:limit])


def hits(store: PhotoStore, query: Query, scores: Mapping[str, float]) -> list[Hit]:
    def hit(image_id: str) -> Hit:
        names = dict.fromkeys(source.name for source in store.sources_of(image_id))
        reading = _newest(store, store.get, image_id)
        lines = (line for line in (reading.lines if reading else ()) if query.touches(line.text))
        return Hit(image_id, scores[image_id], tuple(names), tuple(lines))

    # A photo has no lines if it was just deleted.
    return [found for found in side_by_side(store, hit, scores) if found.lines]


def _newest(
    store: PhotoStore, get: Callable[[str, str], Result | None], image_id: str
) -> Result | None:
    """What `get` gives for the newest reader that has read the photo."""
    with suppress(DamagedRecord):
        if model := store.newest(image_id):
            return get(image_id, model)
    return None


def _row(number: int, length: int) -> int:
    return length << _NUMBER_BITS | number


def _forget(db: sqlite3.Connection, photo: bytes) -> None:
    if old := db.execute("SELECT number, length FROM photos WHERE id = ?", (photo,)).fetchone():
        db.execute("DELETE FROM words WHERE rowid = ?", (_row(*old),))
        db.execute("DELETE FROM photos WHERE id = ?", (photo,))


def _saved_mark(db: sqlite3.Connection) -> bytes | None:
    if db.execute("PRAGMA user_version").fetchone() != (REVISION,):
        return None
    mark: bytes = db.execute("SELECT mark FROM state").fetchone()[0]
    return mark


def _empty(db: sqlite3.Connection) -> None:
    for name, definition in _TABLES.items():
        db.execute(f"DROP TABLE IF EXISTS {name}")
        db.execute(f"CREATE {definition}")
    db.execute("INSERT INTO state VALUES (?)", (START,))
    db.execute(f"PRAGMA user_version = {REVISION}")
