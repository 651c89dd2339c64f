"""What answering and serving need of a store, be it one machine's or a cluster's."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from featurestore.batch import Batch
from featurestore.codec import Arrays
from featurestore.records import OCR, Reading, Source
from featurestore.store import Stats

Item = TypeVar("Item")
Result = TypeVar("Result")

_waiting = ThreadPoolExecutor(16, "store")


class PhotoStore(Protocol):
    """`FeatureStore` describes each method."""

    remote: bool  # any call may wait for the network

    def record(self, key: bytes) -> bytes | None: ...

    def get(self, image_id: str, fingerprint: str) -> Reading | None: ...

    def get_arrays(self, image_id: str, fingerprint: str) -> Arrays | None: ...

    def newest(self, image_id: str, role: str = OCR) -> str | None: ...

    def sources_of(self, image_id: str) -> list[Source]: ...

    def named(self, name: str) -> list[str]: ...

    def upload_time(self, image_id: str) -> float | None: ...

    def kept_photo(self, image_id: str) -> bytes | None: ...

    def stats(self) -> Stats: ...

    def commit(
        self, batch: Batch, *, existing_only: bool = False, upload_limit: int | None = None
    ) -> None: ...

    def renew(self, image_id: str) -> None: ...

    def delete(self, *image_ids: str) -> bool: ...

    def expire(self, before: float) -> int: ...

    def close(self) -> None: ...


def side_by_side(
    store: PhotoStore, use: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Maps in order. The waits for a remote store overlap."""
    return list(_waiting.map(use, items) if store.remote else map(use, items))
