"""What the routes do, without HTTP: questions, captions and searches, behind gates."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Any, TypeVar

from featurestore.interface import PhotoStore
from serving import stores
from serving.config import ServerConfig
from serving.deferred import Generations
from serving.errors import EXPECTED, UnknownModel, describe
from serving.gate import Gate, Pace
from serving.lineup import Card, Job, Lineup, OutOfStep, Stages
from serving.local_stages import ENCODE_BATCH, THREADS
from serving.metrics import Metrics
from serving.photos import AT_ONCE, Photos, Turn
from serving.schemas import MAX_ITEMS
from serving.stage import Stage
from signqa.answerers import NO_CAPTIONER, OnText
from signqa.backends.graph import CORES
from signqa.batching import attempt, batches, unwrap
from signqa.errors import MissingFeatures, NoModel
from signqa.pipeline import QUESTION_BATCH, conclude
from signqa.questions import check_question
from signqa.results import Answer, ReadResult
from signqa.search.index import Hit
from signqa.storing.cached_reader import Upload

Result = TypeVar("Result")

_PART = 16  # items of a batch request that queue as one
# Nobody expects a new photo, a search or a batch to be as quick as a question.
_SLOW_WORK_PATIENCE = 30
_LONE_QUESTION_SECONDS = 1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5

Json = dict[str, Any]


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
    """Methods raise `SignqaError` for bad input."""

    def __init__(
        self, stages: Stages, store: PhotoStore, metrics: Metrics, config: ServerConfig
    ) -> None:
        self._stages, self.store, self._metrics = stages, store, metrics
        self._min_confidence, max_wait = config.settings.min_confidence, config.max_wait
        self._answer = stages.answer
        for name in self.lineup.answerers:  # a rate misses the first count of a new series
            metrics.answers.labels(name)
            metrics.abstentions.labels(name)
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
        slow = partial(gate, max_wait=_SLOW_WORK_PATIENCE * max_wait)
        questions = partial(gate, "questions", max_wait=max_wait, floor=16, burst=MAX_ITEMS)
        self.questions = questions(wait=self._answer.backlog)
        self.photos = Photos(stages, store, metrics, partial(slow, "photos"))
        self.batches = slow("batches", wait=self._batch_backlog, floor=1)
        self.searches = slow("searches", wait=self._search.backlog, floor=16)
        self.captions = slow("captions", wait=stages.caption.backlog, floor=16)
        generations = partial(slow, "generations", floor=4 * ENCODE_BATCH)
        self._generations: dict[str, Generations] = defaultdict(
            partial(Generations, stages, questions, generations)
        )
        # Full batches are the cheapest. While lone questions are coming, batch requests feed the
        # stage a little at a time instead, so that those never wait for a whole one.
        self._wide_turn = asyncio.Semaphore(THREADS * QUESTION_BATCH // _PART)
        self._narrow_turn = asyncio.Semaphore(min(CORES, QUESTION_BATCH // _PART))
        self._last_lone_question = -math.inf

    @property
    def lineup(self) -> Lineup:
        return self._stages.lineup

    async def ask(self, ask: Ask, on_text: OnText | None = None) -> Json:
        """`on_text` gets the start of the answer piece by piece, from a model that writes so."""
        if self._min_confidence:  # the answer may yet be withheld
            on_text = None

        async def work() -> Json:
            job = await self._job(ask)
            if job.card.deferred:
                return await self._generate(ask, job, on_text)
            self._last_lone_question = time.monotonic()
            # Once a photo has been read for it, a question is too dear to refuse.
            with self.questions.enter() if job.photo.cached else nullcontext():
                return self._reply(ask, job, await self._answer(job))

        return await self._in_step(work)

    async def ask_many(self, asks: Sequence[Ask | Exception]) -> list[Json]:
        """An answer or an error for each, in order."""
        reading_turn = self.photos.turns()
        replies: dict[int, Json] = {}

        async def prepare(place: int, ask: Ask) -> tuple[int, Ask, Job] | None:
            job = await self._job(ask, reading_turn)
            if not job.card.deferred:
                return place, ask, job
            replies[place] = await self._generate(ask, job, batched=True)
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
            found = await self.photos.with_features(photo, card.needs)
            with self.captions.enter():
                return in_full(await self._stages.caption(Job(card, found)))

        return await self._in_step(work)

    async def search(self, text: str, limit: int) -> list[Hit]:
        with self.searches.enter():
            return await self._search((text, limit))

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

    async def _job(self, ask: Ask, turn: Turn = AT_ONCE) -> Job:
        # These come first, so that a bad question stores nothing.
        card, question = self.card(ask.model), check_question(ask.question)
        return Job(card, await self.photos.with_features(ask.photo, card.needs, turn), question)

    async def _generate(
        self, ask: Ask, job: Job, on_text: OnText | None = None, batched: bool = False
    ) -> Json:
        prediction = await self._generations[job.card.name].answer(job, on_text, batched)
        return self._reply(ask, job, conclude(prediction, job.photo, self._min_confidence))

    def _reply(self, ask: Ask, job: Job, answer: Answer) -> Json:
        self._metrics.answers.labels(ask.model).inc()
        if answer.answer is None:
            self._metrics.abstentions.labels(ask.model).inc()
        reply = in_full(answer)
        return reply | job.photo.to_json() if ask.with_lines else reply

    def _extra_turn(self) -> Turn:
        lately = time.monotonic() - self._last_lone_question < _LONE_QUESTION_SECONDS
        return self._narrow_turn if lately else AT_ONCE

    def _batch_backlog(self) -> float:
        deferred = sum(own.batch_backlog() for own in self._generations.values())
        return self.batches.inside * self._answer.pace.seconds_per_item + deferred
