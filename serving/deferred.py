"""Serves an answerer that finishes each answer in its own time, such as a T5 or an endpoint."""

import time
from collections.abc import Callable

from serving.gate import Gate, Pace
from serving.lineup import Job, Stages
from serving.local_stages import ENCODE_BATCH
from signqa.answerers import OnText
from signqa.answering.prediction import Prediction


class Generations:
    """One answerer's encoding and decoding, behind one gate."""

    def __init__(self, stages: Stages, gate: Callable[..., Gate]) -> None:
        self._stages = stages
        self.pace = Pace(guess=0.1, memory=10)
        self.gate = gate("generations", wait=self._backlog, floor=4 * ENCODE_BATCH)

    async def __call__(self, job: Job, on_text: OnText | None = None) -> Prediction:
        self.pace.start(time.perf_counter())
        try:
            return await self._stages.decode(job.card, await self._stages.encode(job), on_text)
        finally:
            self.pace.finish(time.perf_counter(), 1)

    def _backlog(self) -> float:
        return self.gate.inside * self.pace.seconds_per_item
