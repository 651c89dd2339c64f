"""A request's photo: found in the store if it can be, and otherwise read behind a gate."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

from featurestore.interface import PhotoStore
from featurestore.records import OCR
from serving.errors import Overloaded
from serving.gate import Gate
from serving.lineup import Stages
from serving.local_stages import THREADS
from serving.metrics import Metrics
from signqa import images
from signqa.errors import UnknownImage
from signqa.features import FILE, Needs
from signqa.results import ReadResult
from signqa.storing.cached_reader import Stored, Upload
from signqa.storing.feature_supply import StoredFeatures, Wanted, lacking
from signqa.storing.stored_photos import StoredPhotos, identify

Result = TypeVar("Result")
Turn = AbstractAsyncContextManager[object]

AT_ONCE: Turn = nullcontext()
_BURST = 64
_STORE_THREADS = 32  # most of them wait for object storage


class Photos:
    """A photo is a file, or a stored photo's id or name. No name is ever taken for a path."""

    def __init__(
        self, stages: Stages, store: PhotoStore, metrics: Metrics, gate: Callable[..., Gate]
    ) -> None:
        self._stages, self._store, self._metrics = stages, store, metrics
        self._waiting = ThreadPoolExecutor(_STORE_THREADS, "lookup")
        self._enough = THREADS * stages.lineup.read_batch  # to keep the reader busy
        self.gate = gate(
            wait=lambda: stages.read.backlog() + stages.features.backlog(),
            floor=self._enough,
            burst=_BURST,
        )

    def turns(self) -> Turn:
        """For the photos of one batch request, which would otherwise fill the queue."""
        return asyncio.Semaphore(self._enough)

    async def read(self, photo: Upload | str, turn: Turn = AT_ONCE) -> ReadResult:
        """The photo's text. If it says `stored`, that is durable by the time it returns."""
        found = await (self._stored(photo) if isinstance(photo, str) else self._file(photo, turn))
        (self._metrics.cache_hits if found.cached else self._metrics.cache_misses).inc()
        if found.refusal:
            self._metrics.store_refusals.inc()
        return found

    async def with_features(
        self, photo: Upload | str, needs: Needs, turn: Turn = AT_ONCE
    ) -> ReadResult:
        """`read`, with just the features that a model needs."""
        found = await self.read(photo, turn)
        if not needs:
            return replace(found, arrays={}) if found.arrays else found
        stored = StoredFeatures(self._store, self._stages.lineup.makers)
        file = photo.data if isinstance(photo, Upload) else None
        found = await self._look(stored.recall, found, needs)
        if lacking(found, needs):
            async with turn:
                with self.gate.enter():
                    return await self._stages.features(Wanted(found, needs, file))
        if FILE in needs:
            return replace(found, file=await self._in_thread(stored.file, found.image_id, file))
        return found

    async def delete(self, photo: str) -> None:
        store = self._store
        if not await self._in_thread(lambda: store.delete(identify(store.named, photo))):
            raise UnknownImage("unknown image id: the store holds no such photo")

    async def _stored(self, photo: str) -> ReadResult:
        found = await self._look(self._texts().lookup, photo)
        if found.refreshable and not self._stages.read.backlog():  # else the old text will do
            with suppress(Overloaded), self.gate.enter():
                return await self._stages.read(Stored(found.image_id))
        return found

    async def _file(self, upload: Upload, turn: Turn) -> ReadResult:
        def already_read() -> ReadResult | None:
            if not (found := self._texts().sent_again(images.image_id(upload.data), upload.keep)):
                images.pixel_count(upload.data)  # which raises for a file that is no photo
            return found

        # Neither a stored photo that is sent again nor a bad file should queue behind new ones.
        if found := await self._in_thread(already_read):
            return found
        async with turn:
            with self.gate.enter():
                return await self._stages.read(upload)

    def _texts(self) -> StoredPhotos:
        """The reader may change during a rollout."""
        return StoredPhotos(self._store, self._stages.lineup.makers[OCR], OCR)

    async def _look(self, find: Callable[..., Result], *arguments: object) -> Result:
        # A local lookup reads mapped memory, which costs less than a hop to a thread.
        return await self._in_thread(find, *arguments) if self._store.remote else find(*arguments)

    def _in_thread(self, work: Callable[..., Result], *arguments: object) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(self._waiting, work, *arguments)
