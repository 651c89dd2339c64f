"""The log of photos whose text changed, which lets an index follow any process's writes."""

from dataclasses import dataclass

from featurestore import codec
from featurestore.codec import CHECKSUM_SIZE, ID_SIZE
from featurestore.errors import DamagedRecord
from featurestore.store import FeatureStore
from featurestore.tables import SEQUENCE, View
from featurestore.writer import NONCE_SIZE

# A mark names a commit: its number and its checksum. The empty mark stands before the first.
START = b""


@dataclass(frozen=True)
class Changes:
    """The photos that changed up to `mark`."""

    image_ids: set[str]
    mark: bytes


def latest_mark(store: FeatureStore) -> bytes:
    def find(view: View) -> bytes:
        cursor = view.txn.cursor(view.tables.changes)
        return _mark(*cursor.item()) if cursor.last() else START

    return store.database.read(find)


def changes_after(store: FeatureStore, mark: bytes, enough: int) -> Changes | None:
    """Whole commits, until `enough` photos. None if the log does not lead on from `mark`."""

    def collect(view: View) -> Changes | None:
        cursor = view.txn.cursor(view.tables.changes)
        if mark == START:
            more = cursor.first()
            if more and cursor.key() != SEQUENCE.pack(1):
                return None
        elif cursor.set_key(mark[: SEQUENCE.size]) and _mark(*cursor.item()) == mark:
            more = cursor.next()
        else:
            return None
        image_ids, reached = set[str](), mark
        while more and len(image_ids) < enough:
            photos = codec.unseal(*cursor.item())[NONCE_SIZE:]
            image_ids.update(photos.hex(" ", ID_SIZE).split())
            reached, more = _mark(*cursor.item()), cursor.next()
        return Changes(image_ids, reached)

    try:
        return store.database.read(collect)
    except DamagedRecord:
        return None


def _mark(key: bytes, entry: bytes) -> bytes:
    return key + entry[:CHECKSUM_SIZE]
