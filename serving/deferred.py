"""Serves an answerer that finishes each answer in its own time, such as a T5 or an endpoint."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from serving.gate import Gate, Pace
from serving.lineup import Job, Stages
from serving.local_stages import ENCODE_BATCH, PACES
from signqa.answerers import OnText
from signqa.answering.prediction import Prediction

Result = TypeVar("Result")
MakeGate = Callable[..., Gate]  # takes `wait`


class Generations:
    """One answerer's encoding and decoding, behind one gate.

    A cascade's encoding has a gate of its own, so what it settles never waits for the endpoint.
    """

    def __init__(self, stages: Stages, questions: MakeGate, generations: MakeGate) -> None:
        self._stages = stages
        self._screening = _Queue(questions, Pace(*PACES["answer"]))
        self._generating = _Queue(generations, Pace(guess=0.1, memory=10))

    async def answer(self, job: Job, on_text: OnText | None, batched: bool) -> Prediction:
        encode = partial(self._stages.encode, job)

        async def decode(encoded: Any) -> Prediction:
            return await self._stages.decode(job.card, encoded, on_text)

        async def both() -> Prediction:
            return await decode(await encode())

        if not job.card.screens:
            return await self._generating.run(both, batched)
        encoded = await self._screening.run(encode, batched)
        if isinstance(encoded, Prediction):
            return encoded
        return await self._generating.run(partial(decode, encoded), batched)

    def batch_backlog(self) -> float:
        """The seconds that the items of batch requests should take."""
        return self._screening.batch_backlog() + self._generating.batch_backlog()


class _Queue:
    """Lone requests pass its gate. A batch's items have passed another, and take turns."""

    def __init__(self, gate: MakeGate, pace: Pace) -> None:
        self._pace = pace
        self._gate: Gate = gate(wait=lambda: self._gate.inside * pace.seconds_per_item)
        self._turns, self._batched = asyncio.Semaphore(2 * ENCODE_BATCH), 0

    async def run(self, work: Callable[[], Awaitable[Result]], batched: bool) -> Result:
        if not batched:
            with self._gate.enter():
                return await self._timed(work)
        self._batched += 1
        try:
            async with self._turns:
                return await self._timed(work)
        finally:
            self._batched -= 1

    def batch_backlog(self) -> float:
        return self._batched * self._pace.seconds_per_item

    async def _timed(self, work: Callable[[], Awaitable[Result]]) -> Result:
        self._pace.start(time.perf_counter())
        try:
            return await work()
        finally:
            self._pace.finish(time.perf_counter(), 1)
