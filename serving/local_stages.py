"""The stages of the models in this process. Both placements run just these."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from serving.exchange import note_times
from serving.gate import Pace
from serving.lineup import Card, Job
from serving.metrics import Metrics
from serving.models import Models
from serving.stage import Item, Result, Stage
from signqa.answerers import DeferredAnswerer, OnText
from signqa.answering.prediction import Prediction
from signqa.batching import run_isolated
from signqa.errors import SignqaError
from signqa.pipeline import CAPTION_BATCH, QUESTION_BATCH
from signqa.results import Answer, Caption, ReadResult
from signqa.storing.cached_reader import Stored, Upload
from signqa.storing.feature_supply import Wanted

ENCODE_BATCH = 16
DECODE_BATCH = 32  # answers under way that keep a decoder's steps full
# A batch spreads itself over the cores. The second thread fills those that it leaves idle.
THREADS = 2
# Each stage's first guess of its seconds per item, and the seconds over which it forgets.
PACES = {
    "read": (0.25, 10),
    "features": (0.25, 10),
    "answer": (0.005, 1),
    "encode": (0.05, 10),
    "caption": (0.1, 10),
}


class LocalStages:
    """A stage is made on first use, so a deployment has only its own."""

    def __init__(self, models: Models, metrics: Metrics) -> None:
        self.lineup = models.lineup
        self._models, self._pipeline, self._metrics = models, models.pipeline, metrics
        self._stages: list[Stage[Any, Any]] = []
        self._encoders: dict[str, Stage[Job, Any]] = {}
        self._decoding = 0

    @cached_property
    def read(self) -> Stage[Upload | Stored, ReadResult]:
        size = self.lineup.read_batch
        return self._stage("read", self._pipeline.read_batch, size, THREADS, background=True)

    @cached_property
    def features(self) -> Stage[Wanted, ReadResult]:
        size = self.lineup.read_batch
        return self._stage("features", self._pipeline.supply.complete, size, background=True)

    @cached_property
    def answer(self) -> Stage[Job, Answer]:
        return self._stage("answer", self._answer_batch, QUESTION_BATCH, THREADS)

    @cached_property
    def caption(self) -> Stage[Job, Caption]:
        def run(jobs: list[Job]) -> list[Caption | SignqaError]:
            return self._pipeline.describe_batch([job.photo for job in jobs])

        return self._stage("caption", run, CAPTION_BATCH, background=True)

    async def encode(self, job: Job) -> Any:
        """Each answerer has a queue of its own."""
        if (name := job.card.name) not in self._encoders:
            run = partial(_encode_batch, self._deferred(job.card))
            self._encoders[name] = self._stage("encode", run, ENCODE_BATCH)
        return await self._encoders[name](job)

    async def decode(self, card: Card, encoded: Any, on_text: OnText | None) -> Prediction:
        """The answerer does its own batching, and no thread waits for an answer."""
        loop, start = asyncio.get_running_loop(), time.perf_counter()

        def relay(text: str) -> None:
            assert on_text
            loop.call_soon_threadsafe(on_text, text)

        self._count_decoding(1)
        try:
            future = self._deferred(card).submit(encoded, relay if on_text else None)
            prediction = await asyncio.wrap_future(future)
        finally:
            self._count_decoding(-1)
        self._metrics.stage_seconds.labels("decode").observe(seconds := time.perf_counter() - start)
        note_times({"decode": seconds})
        return prediction

    def note_refusal(self, queue: str) -> None:
        """One process has nothing to scale."""

    def fullness(self) -> float:
        """The items in all stages, counted in full batches."""
        return sum(stage.fullness() for stage in self._stages) + self._decoding / DECODE_BATCH

    def _stage(
        self,
        name: str,
        run: Callable[[list[Item]], Sequence[Result | SignqaError]],
        size: int,
        threads: int = 1,
        background: bool = False,
    ) -> Stage[Item, Result]:
        pace = Pace(*PACES[name])
        stage: Stage[Item, Result] = Stage(
            name, run, self._metrics, pace, batch_size=size, threads=threads, background=background
        )
        self._stages.append(stage)
        return stage

    def _deferred(self, card: Card) -> DeferredAnswerer:
        answerer = self._models.by_name[card.name].answerer
        assert isinstance(answerer, DeferredAnswerer)
        return answerer

    def _count_decoding(self, change: int) -> None:
        self._decoding += change
        self._metrics.pending.labels("decode").set(self._decoding)

    def _answer_batch(self, jobs: list[Job]) -> list[Answer | SignqaError]:
        answers = {}
        for model in {job.card.name for job in jobs}:
            own = [(photo, question) for card, photo, question in jobs if card.name == model]
            answers[model] = iter(self._models.by_name[model].answer_batch(own))
        return [next(answers[job.card.name]) for job in jobs]


def _encode_batch(answerer: DeferredAnswerer, jobs: list[Job]) -> list[Any]:
    return run_isolated(answerer.encode, [(job.photo.features, job.question) for job in jobs])
