"""What the routes do, without HTTP: the store, and the pipeline's stages behind gates."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from typing import Any, TypeVar

from featurestore.interface import PhotoStore
from featurestore.records import OCR
from serving import stores
from serving.config import ServerConfig
from serving.deferred import Generations
from serving.errors import EXPECTED, Overloaded, UnknownModel, describe
from serving.gate import Gate, Pace
from serving.lineup import Card, Job, Lineup, OutOfStep, Stages
from serving.local_stages import ENCODE_BATCH, THREADS
from serving.metrics import Metrics
from serving.schemas import MAX_ITEMS
from serving.stage import Stage
from signqa import images
from signqa.answerers import NO_CAPTIONER, OnText
from signqa.backends.graph import CORES
from signqa.batching import attempt, batches, unwrap
from signqa.errors import MissingFeatures, NoModel, UnknownImage
from signqa.features import FILE, Needs
from signqa.pipeline import QUESTION_BATCH, conclude
from signqa.questions import check_question
from signqa.results import Answer, ReadResult
from signqa.search.index import Hit
from signqa.storing.cached_reader import Stored, Upload
from signqa.storing.feature_supply import StoredFeatures, Wanted, lacking
from signqa.storing.stored_photos import StoredPhotos, identify

Result = TypeVar("Result")

_PART = 16  # items of a batch request that queue as one
# Nobody expects a new photo, a search or a batch to be as quick as a question.
_SLOW_WORK_PATIENCE = 30
_PHOTO_BURST = 64
_LONE_QUESTION_SECONDS = 1
_STORE_THREADS = 32  # most of them wait for object storage
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5

Json = dict[str, Any]
Turn = AbstractAsyncContextManager[object]
_AT_ONCE: Turn = nullcontext()


@dataclass(frozen=True, slots=True)
class Ask:
    """`photo` is a file, or a stored photo's id or name."""

    photo: Upload | str
    question: str
    model: str
    with_lines: bool = False


def in_full(result: Answer | ReadResult) -> Json:
    """A client must know whether it can use the id, so `stored` is never left out."""
    return result.to_json() | {"stored": result.stored}


class Service:
    """Methods raise `SignqaError` for bad input. No text from a request is taken for a path."""

    def __init__(
        self, stages: Stages, store: PhotoStore, metrics: Metrics, config: ServerConfig
    ) -> None:
        self._stages, self.store, self._metrics = stages, store, metrics
        self._min_confidence, max_wait = config.settings.min_confidence, config.max_wait
        self._read, self._extract, self._answer = stages.read, stages.features, stages.answer
        self._waiting = ThreadPoolExecutor(_STORE_THREADS, "lookup")
        self._counters: dict[str, tuple[Any, Any]] = {}
        for name in self.lineup.answerers:
            self._counters_of(name)
        self._search: Stage[tuple[str, int], list[Hit]] = Stage(
            "search",
            lambda items: [attempt(lambda item: stores.search(store, *item), x) for x in items],
            metrics,
            Pace(guess=0.01, memory=10),
            batch_size=1,
            threads=THREADS,
            background=True,
        )
        gate = partial(Gate, metrics=metrics, on_refusal=stages.note_refusal)
        self._slow_gate = slow = partial(gate, max_wait=_SLOW_WORK_PATIENCE * max_wait)
        self.questions = gate(
            "questions", wait=self._answer.backlog, max_wait=max_wait, floor=16, burst=MAX_ITEMS
        )
        self.photos = slow(
            "photos",
            wait=lambda: self._read.backlog() + self._extract.backlog(),
            floor=THREADS * self.lineup.read_batch,
            burst=_PHOTO_BURST,
        )
        self.batches = slow("batches", wait=self._batch_backlog, floor=1)
        self.searches = slow("searches", wait=self._search.backlog, floor=16)
        self.captions = slow("captions", wait=stages.caption.backlog, floor=16)
        self._generations: dict[str, Generations] = {}
        self._deferred_turn = asyncio.Semaphore(2 * ENCODE_BATCH)
        # Full batches are the cheapest. While lone questions are coming, batch requests feed the
        # stage a little at a time instead, so that those never wait for a whole one.
        self._wide_turn = asyncio.Semaphore(THREADS * QUESTION_BATCH // _PART)
        self._narrow_turn = asyncio.Semaphore(min(CORES, QUESTION_BATCH // _PART))
        self._last_lone_question = -math.inf

    @property
    def lineup(self) -> Lineup:
        return self._stages.lineup

    async def read(self, photo: Upload | str, turn: Turn = _AT_ONCE) -> ReadResult:
        """The photo's text. If it says `stored`, that is durable by the time it returns."""
        found = await (self._stored(photo) if isinstance(photo, str) else self._file(photo, turn))
        (self._metrics.cache_hits if found.cached else self._metrics.cache_misses).inc()
        if found.refusal:
            self._metrics.store_refusals.inc()
        return found

    async def ask(self, ask: Ask, on_text: OnText | None = None) -> Json:
        """`on_text` gets the start of the answer piece by piece, from a model that writes so."""
        if self._min_confidence:  # the answer may yet be withheld
            on_text = None

        async def work() -> Json:
            job = await self._job(ask)
            if job.card.deferred:
                with self._generations_of(job.card).gate.enter():
                    return await self._generate(ask, job, on_text)
            self._last_lone_question = time.monotonic()
            # Once a photo has been read for it, a question is too dear to refuse.
            with self.questions.enter() if job.photo.cached else nullcontext():
                return self._reply(ask, job, await self._answer(job))

        return await self._in_step(work)

    async def ask_many(self, asks: Sequence[Ask | Exception]) -> list[Json]:
        """An answer or an error for each, in order."""
        reading_turn = asyncio.Semaphore(THREADS * self.lineup.read_batch)
        replies: dict[int, Json] = {}

        async def prepare(place: int, ask: Ask) -> tuple[int, Ask, Job] | None:
            job = await self._job(ask, reading_turn)
            if not job.card.deferred:
                return place, ask, job
            async with self._deferred_turn:
                replies[place] = await self._generate(ask, job)
            return None

        async def prepared(place: int, ask: Ask | Exception) -> tuple[int, Ask, Job] | None:
            try:
                if isinstance(ask, Exception):
                    raise ask
                return await self._in_step(partial(prepare, place, ask))
            except EXPECTED as error:
                replies[place] = describe(error)[1]
                return None

        async def answer(part: list[tuple[int, Ask, Job]]) -> None:
            async with self._wide_turn, self._extra_turn():
                outcomes = await self._answer.together([job for *_, job in part])
            for (place, ask, job), outcome in zip(part, outcomes, strict=True):
                try:
                    again = isinstance(outcome, OutOfStep)
                    reply = await self.ask(ask) if again else self._reply(ask, job, unwrap(outcome))
                except EXPECTED as error:
                    reply = describe(error)[1]
                replies[place] = reply

        with self.batches.enter(len(asks)):
            ready = await asyncio.gather(*starmap(prepared, enumerate(asks)))
            await asyncio.gather(*map(answer, batches(filter(None, ready), _PART)))
        return [replies[place] for place in range(len(asks))]

    async def caption(self, photo: Upload | str) -> Json:
        async def work() -> Json:
            if not (card := self.lineup.captioner):
                raise NoModel(NO_CAPTIONER)
            found = await self._with_features(photo, card.needs)
            with self.captions.enter():
                return in_full(await self._stages.caption(Job(card, found)))

        return await self._in_step(work)

    async def search(self, text: str, limit: int) -> list[Hit]:
        with self.searches.enter():
            return await self._search((text, limit))

    async def delete(self, photo: str) -> None:
        if not await self._in_thread(lambda: self.store.delete(identify(self.store.named, photo))):
            raise UnknownImage("unknown image id: the store holds no such photo")

    def card(self, model: str) -> Card:
        answerers = self.lineup.answerers
        if model not in answerers:
            raise UnknownModel(f"unknown model: this server has {', '.join(answerers)}")
        return answerers[model]

    async def _in_step(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Starts a request again, within its deadline, until its stages are of one release."""
        pause = _FIRST_PAUSE
        while True:
            before = self._stages.lineup
            try:
                return await work()
            except OutOfStep:
                pass
            except MissingFeatures:  # their maker, or their taker, may be on its way out
                if self._stages.lineup is before and not before.mixed:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _job(self, ask: Ask, turn: Turn = _AT_ONCE) -> Job:
        # These come first, so that a bad question stores nothing.
        card, question = self.card(ask.model), check_question(ask.question)
        return Job(card, await self._with_features(ask.photo, card.needs, turn), question)

    async def _stored(self, photo: str) -> ReadResult:
        found = await self._look(self._photos().lookup, photo)
        if found.refreshable and not self._read.backlog():  # else the old features will do
            with suppress(Overloaded), self.photos.enter():
                return await self._read(Stored(found.image_id))
        return found

    async def _file(self, upload: Upload, turn: Turn) -> ReadResult:
        def already_read() -> ReadResult | None:
            if not (found := self._photos().sent_again(images.image_id(upload.data), upload.keep)):
                images.pixel_count(upload.data)  # which raises for a file that is no photo
            return found

        # Neither a stored photo that is sent again nor a bad file should queue behind new ones.
        if found := await self._in_thread(already_read):
            return found
        async with turn:
            with self.photos.enter():
                return await self._read(upload)

    async def _with_features(
        self, photo: Upload | str, needs: Needs, turn: Turn = _AT_ONCE
    ) -> ReadResult:
        found = await self.read(photo, turn)
        if not needs:
            return replace(found, arrays={}) if found.arrays else found
        stored = StoredFeatures(self.store, self.lineup.makers)
        file = photo.data if isinstance(photo, Upload) else None
        found = await self._look(stored.recall, found, needs)
        if lacking(found, needs):
            async with turn:
                with self.photos.enter():
                    return await self._extract(Wanted(found, needs, file))
        if FILE in needs:
            return replace(found, file=await self._in_thread(stored.file, found.image_id, file))
        return found

    def _photos(self) -> StoredPhotos:
        return StoredPhotos(self.store, self._stages.lineup.makers[OCR], OCR)

    async def _look(self, find: Callable[..., Result], *arguments: object) -> Result:
        # A local lookup reads mapped memory, which costs less than a hop to a thread.
        return await self._in_thread(find, *arguments) if self.store.remote else find(*arguments)

    def _in_thread(self, work: Callable[..., Result], *arguments: object) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(self._waiting, work, *arguments)

    def _generations_of(self, card: Card) -> Generations:
        if card.name not in self._generations:
            self._generations[card.name] = Generations(self._stages, self._slow_gate)
        return self._generations[card.name]

    async def _generate(self, ask: Ask, job: Job, on_text: OnText | None = None) -> Json:
        prediction = await self._generations_of(job.card)(job, on_text)
        return self._reply(ask, job, conclude(prediction, job.photo, self._min_confidence))

    def _reply(self, ask: Ask, job: Job, answer: Answer) -> Json:
        answered, abstained = self._counters_of(ask.model)
        answered.inc()
        if answer.answer is None:
            abstained.inc()
        reply = in_full(answer)
        return reply | job.photo.to_json() if ask.with_lines else reply

    def _counters_of(self, model: str) -> tuple[Any, Any]:
        if model not in self._counters:
            both = self._metrics.answers.labels(model), self._metrics.abstentions.labels(model)
            self._counters[model] = both
        return self._counters[model]

    def _extra_turn(self) -> Turn:
        lately = time.monotonic() - self._last_lone_question < _LONE_QUESTION_SECONDS
        return self._narrow_turn if lately else _AT_ONCE

    def _batch_backlog(self) -> float:
        paces = [self._answer.pace, *(x.pace for x in self._generations.values() if x.pace.running)]
        return self.batches.inside * max(pace.seconds_per_item for pace in paces)
