"""What the routes do, without HTTP: the pipeline as batching stages behind gates."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Any

from serving.deferred import ENCODE_BATCH, DeferredStages
from serving.errors import EXPECTED, Overloaded, UnknownModel, describe
from serving.gate import Gate, Pace
from serving.metrics import Metrics
from serving.models import Models
from serving.schemas import MAX_ITEMS
from serving.stage import Stage
from signqa.answerers import DeferredAnswerer, OnText
from signqa.batching import attempt, batches, unwrap
from signqa.cached_reader import Stored, Upload
from signqa.errors import SignqaError, UnknownImage
from signqa.feature_supply import Wanted, lacking
from signqa.features import FILE, Needs
from signqa.graph import CORES
from signqa.pipeline import CAPTION_BATCH, QUESTION_BATCH
from signqa.questions import check_question
from signqa.results import Answer, Caption, ReadResult
from signqa.search import Hit
from signqa.stored_photos import identify

READ_BATCH = 2 * CORES
_PART = 16  # items of a batch request that queue as one
# A batch spreads itself over the cores. The second thread fills those that it leaves idle.
_THREADS = 2
# Nobody expects a new photo, a search or a batch to be as quick as a question.
_SLOW_WORK_PATIENCE = 30
_PHOTO_BURST = 64
_LONE_QUESTION_SECONDS = 1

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


@dataclass(frozen=True, slots=True)
class _Ready:
    """An item of a batch request, with its photo read and its question checked."""

    place: int
    ask: Ask
    photo: ReadResult
    question: str


def in_full(result: Answer | ReadResult) -> Json:
    """A client must know whether it can use the id, so `stored` is never left out."""
    return result.to_json() | {"stored": result.stored}


class Service:
    """Methods raise `SignqaError` for bad input. No text from a request is taken for a path."""

    def __init__(self, models: Models, metrics: Metrics, max_wait: float) -> None:
        self.models = models
        self._pipeline, self._metrics = models.pipeline, metrics
        self._answered = {name: metrics.answers.labels(name) for name in models.by_name}
        self._abstained = {name: metrics.abstentions.labels(name) for name in models.by_name}
        self._read: Stage[Upload | Stored, ReadResult] = Stage(
            "read",
            self._pipeline.read_batch,
            metrics,
            Pace(guess=0.25, memory=10),
            batch_size=READ_BATCH,
            threads=_THREADS,
            background=True,
        )
        self._answer: Stage[tuple[str, ReadResult, str], Answer] = Stage(
            "answer",
            self._answer_batch,
            metrics,
            Pace(guess=0.005, memory=1),
            batch_size=QUESTION_BATCH,
            threads=_THREADS,
        )
        self._search: Stage[tuple[str, int], list[Hit]] = Stage(
            "search",
            self._search_batch,
            metrics,
            Pace(guess=0.01, memory=10),
            batch_size=1,
            threads=_THREADS,
            background=True,
        )
        self._extract: Stage[Wanted, ReadResult] = Stage(
            "features",
            self._pipeline.supply.complete,
            metrics,
            Pace(guess=0.25, memory=10),
            batch_size=READ_BATCH,
            threads=1,
            background=True,
        )
        self._caption: Stage[ReadResult, Caption] = Stage(
            "caption",
            self._pipeline.describe_batch,
            metrics,
            Pace(guess=0.1, memory=10),
            batch_size=CAPTION_BATCH,
            threads=1,
            background=True,
        )
        gate, slow = partial(Gate, metrics=metrics), _SLOW_WORK_PATIENCE * max_wait
        self.questions = gate(
            "questions", wait=self._answer.backlog, max_wait=max_wait, floor=16, burst=MAX_ITEMS
        )
        self.photos = gate(
            "photos",
            wait=lambda: self._read.backlog() + self._extract.backlog(),
            max_wait=slow,
            floor=_THREADS * READ_BATCH,
            burst=_PHOTO_BURST,
        )
        self.batches = gate("batches", wait=self._batch_backlog, max_wait=slow, floor=1)
        self.searches = gate("searches", wait=self._search.backlog, max_wait=slow, floor=16)
        self.captions = gate("captions", wait=self._caption.backlog, max_wait=slow, floor=16)
        self._needs = {name: own.answerer.needs for name, own in models.by_name.items()}
        self._deferred = {
            name: DeferredStages(own.answerer, metrics, slow)
            for name, own in models.by_name.items()
            if isinstance(own.answerer, DeferredAnswerer)
        }
        self._deferred_turn = asyncio.Semaphore(2 * ENCODE_BATCH)
        # Full batches are the cheapest. While lone questions are coming, batch requests feed the
        # stage a little at a time instead, so that those never wait for a whole one.
        self._wide_turn = asyncio.Semaphore(_THREADS * QUESTION_BATCH // _PART)
        self._narrow_turn = asyncio.Semaphore(min(CORES, QUESTION_BATCH // _PART))
        self._last_lone_question = -math.inf

    async def read(self, photo: Upload | str, turn: Turn = _AT_ONCE) -> ReadResult:
        """The photo's text. If it says `stored`, that is on disk by the time it returns."""
        found = await (self._stored(photo) if isinstance(photo, str) else self._file(photo, turn))
        (self._metrics.cache_hits if found.cached else self._metrics.cache_misses).inc()
        if found.refusal:
            self._metrics.store_refusals.inc()
        return found

    async def ask(self, ask: Ask, on_text: OnText | None = None) -> Json:
        """`on_text` gets the start of the answer piece by piece, from a model that writes so."""
        question = self._checked(ask)
        found = await self._with_features(ask.photo, self._needs[ask.model])
        if stages := self._deferred.get(ask.model):
            if self._pipeline.settings.min_confidence:  # the answer may yet be withheld
                on_text = None
            with stages.gate.enter():
                answer = await self._deferred_answer(ask.model, found, question, on_text)
            return self._reply(ask, found, answer)
        self._last_lone_question = time.monotonic()
        # Once a photo has been read for it, a question is too dear to refuse.
        with self.questions.enter() if found.cached else nullcontext():
            return self._reply(ask, found, await self._answer((ask.model, found, question)))

    async def ask_many(self, asks: Sequence[Ask | Exception]) -> list[Json]:
        """An answer or an error for each, in order."""
        reading_turn = asyncio.Semaphore(_THREADS * READ_BATCH)
        replies: dict[int, Json] = {}

        async def prepare(index: int, ask: Ask | Exception) -> _Ready | None:
            try:
                if isinstance(ask, Exception):
                    raise ask
                question = self._checked(ask)
                found = await self._with_features(ask.photo, self._needs[ask.model], reading_turn)
                if ask.model not in self._deferred:
                    return _Ready(index, ask, found, question)
                async with self._deferred_turn:
                    answer = await self._deferred_answer(ask.model, found, question)
                replies[index] = self._reply(ask, found, answer)
            except EXPECTED as error:
                replies[index] = describe(error)[1]
            return None

        async def answer(part: list[_Ready]) -> None:
            async with self._wide_turn, self._extra_turn():
                items = [(item.ask.model, item.photo, item.question) for item in part]
                outcomes = await self._answer.together(items)
            for item, outcome in zip(part, outcomes, strict=True):
                replies[item.place] = (
                    describe(outcome)[1]
                    if isinstance(outcome, SignqaError)
                    else self._reply(item.ask, item.photo, outcome)
                )

        with self.batches.enter(len(asks)):
            ready = await asyncio.gather(*starmap(prepare, enumerate(asks)))
            await asyncio.gather(*map(answer, batches(filter(None, ready), _PART)))
        return [replies[index] for index in range(len(asks))]

    async def caption(self, photo: Upload | str) -> Json:
        found = await self._with_features(photo, self._pipeline.captioner.needs)
        with self.captions.enter():
            return in_full(await self._caption(found))

    async def search(self, text: str, limit: int) -> list[Hit]:
        with self.searches.enter():
            return await self._search((text, limit))

    async def delete(self, photo: str) -> None:
        image_id = identify(self._pipeline.store, photo)
        if not await asyncio.to_thread(self._pipeline.store.delete, image_id):
            raise UnknownImage("unknown image id: the store holds no such photo")

    def check_model(self, name: str) -> None:
        if name not in self.models.by_name:
            raise UnknownModel(f"unknown model: this server has {', '.join(self.models.by_name)}")

    def _checked(self, ask: Ask) -> str:
        """Comes first, so that a bad question stores nothing."""
        self.check_model(ask.model)
        return check_question(ask.question)

    async def _stored(self, photo: str) -> ReadResult:
        # A lookup reads mapped memory, which costs less than a hop to a thread.
        found = self._pipeline.lookup(photo)
        if found.refreshable and not self._read.backlog():  # else the old features will do
            with suppress(Overloaded), self.photos.enter():
                return await self._read(Stored(found.image_id))
        return found

    async def _file(self, upload: Upload, turn: Turn) -> ReadResult:
        # Neither a stored photo that is sent again nor a bad file should queue behind new ones.
        if found := await asyncio.to_thread(self._pipeline.already_read, upload):
            return found
        async with turn:
            with self.photos.enter():
                return await self._read(upload)

    async def _with_features(
        self, photo: Upload | str, needs: Needs, turn: Turn = _AT_ONCE
    ) -> ReadResult:
        found = await self.read(photo, turn)
        if not needs:
            return found
        supply, file = self._pipeline.supply, photo.data if isinstance(photo, Upload) else None
        wanted = Wanted(found := supply.recall(found, needs), needs, file)
        if lacking(found, needs):
            async with turn:
                with self.photos.enter():
                    return await self._extract(wanted)
        if FILE in needs:
            return unwrap((await asyncio.to_thread(supply.complete, [wanted]))[0])
        return found

    async def _deferred_answer(
        self, model: str, photo: ReadResult, question: str, on_text: OnText | None = None
    ) -> Answer:
        prediction = await self._deferred[model]((photo.features, question), on_text)
        return self._pipeline.conclude(prediction, photo)

    def _reply(self, ask: Ask, photo: ReadResult, answer: Answer) -> Json:
        self._answered[ask.model].inc()
        if answer.answer is None:
            self._abstained[ask.model].inc()
        reply = in_full(answer)
        return reply | photo.to_json() if ask.with_lines else reply

    def _answer_batch(self, items: list[tuple[str, ReadResult, str]]) -> list[Answer | SignqaError]:
        answers = {}
        for model in {model for model, *_ in items}:
            own = [(photo, question) for name, photo, question in items if name == model]
            answers[model] = iter(self.models.by_name[model].answer_batch(own))
        return [next(answers[model]) for model, *_ in items]

    def _search_batch(self, items: list[tuple[str, int]]) -> list[list[Hit] | SignqaError]:
        return [attempt(lambda item: self._pipeline.search(*item), item) for item in items]

    def _extra_turn(self) -> Turn:
        lately = time.monotonic() - self._last_lone_question < _LONE_QUESTION_SECONDS
        return self._narrow_turn if lately else _AT_ONCE

    def _batch_backlog(self) -> float:
        paces = [self._answer.pace, *(x.pace for x in self._deferred.values() if x.pace.running)]
        return self.batches.inside * max(pace.seconds_per_item for pace in paces)
