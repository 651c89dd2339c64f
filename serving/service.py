"""What the routes do, without HTTP: the pipeline as three batching stages."""

import asyncio
from contextlib import suppress
from functools import partial

from featurestore.codec import is_image_id
from featurestore.records import Reading
from serving.metrics import Metrics
from serving.stage import Stage
from signqa import images
from signqa.answering.answerer import Encoded
from signqa.answering.prediction import Prediction
from signqa.batching import run_isolated
from signqa.cached_reader import GROUP_PHOTOS
from signqa.errors import UnknownImage
from signqa.pipeline import QUESTION_BATCH, Pipeline
from signqa.questions import check_question
from signqa.results import Answer, ReadResult


class Service:
    """Methods raise `SignqaError` for bad input. No text from a request is taken for a path."""

    def __init__(self, pipeline: Pipeline, metrics: Metrics) -> None:
        self._pipeline = pipeline
        self._metrics = metrics
        encode = partial(run_isolated, pipeline.answerer.encode)
        decode = partial(run_isolated, pipeline.answerer.decode)
        # A batch spreads itself over the cores. The second thread fills those that it leaves idle.
        self._read: Stage[bytes, ReadResult] = Stage(
            "read", pipeline.read_batch, metrics, batch_size=GROUP_PHOTOS, threads=2
        )
        self._encode: Stage[tuple[Reading, str], Encoded] = Stage(
            "encode", encode, metrics, batch_size=QUESTION_BATCH, threads=2
        )
        self._decode: Stage[Encoded, Prediction] = Stage(
            "decode", decode, metrics, batch_size=QUESTION_BATCH, threads=1
        )

    async def read(self, photo: bytes | str) -> ReadResult:
        """The text of a file, committed by the time it returns, or of the photo with that id."""
        # A lookup reads mapped memory, which costs less than a hop to a thread.
        found = self._pipeline.lookup(photo) if isinstance(photo, str) else await self._file(photo)
        (self._metrics.cache_hits if found.cached else self._metrics.cache_misses).inc()
        return found

    async def ask(self, photo: bytes | str, question: str) -> Answer:
        question = check_question(question)  # first, so that a bad question stores nothing
        found = await self.read(photo)
        encoded = await self._encode((found.reading, question))
        return self._pipeline.conclude(await self._decode(encoded), found)

    async def delete(self, image_id: str) -> None:
        remove = self._pipeline.store.delete
        if not (is_image_id(image_id) and await asyncio.to_thread(remove, image_id.lower())):
            raise UnknownImage("unknown image id: the store holds no such photo")

    async def _file(self, data: bytes) -> ReadResult:
        # A stored photo that is sent again must not queue behind new ones.
        with suppress(UnknownImage):
            return self._pipeline.lookup(await asyncio.to_thread(images.image_id, data))
        return await self._read(data)
