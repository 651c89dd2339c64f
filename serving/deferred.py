"""Serves an answerer that finishes each answer in its own time, such as a T5 or an endpoint."""

import asyncio
import time
from functools import partial
from typing import Any

from serving.exchange import timings
from serving.gate import Gate, Pace
from serving.metrics import Metrics
from serving.stage import Stage
from signqa.answerers import DeferredAnswerer, OnText
from signqa.answering.prediction import Prediction
from signqa.batching import run_isolated
from signqa.features import Query

ENCODE_BATCH = 16


class DeferredStages:
    """Encoding is batched here; the answerer batches the rest. No thread waits for an answer."""

    def __init__(self, answerer: DeferredAnswerer, metrics: Metrics, max_wait: float) -> None:
        self._answerer = answerer
        self._encode: Stage[Query, Any] = Stage(
            "encode",
            partial(run_isolated, answerer.encode),
            metrics,
            Pace(guess=0.05, memory=10),
            batch_size=ENCODE_BATCH,
            threads=1,
        )
        self.pace = Pace(guess=0.1, memory=10)
        self.gate = Gate("generations", metrics, self._backlog, max_wait, floor=4 * ENCODE_BATCH)
        self._seconds = metrics.stage_seconds.labels("decode")
        self._pending = metrics.pending.labels("decode")

    async def __call__(self, query: Query, on_text: OnText | None = None) -> Prediction:
        """`on_text` is called on the event loop."""
        self.pace.start(time.perf_counter())
        try:
            return await self._decode(await self._encode(query), on_text)
        finally:
            self.pace.finish(time.perf_counter(), 1)

    async def _decode(self, encoded: Any, on_text: OnText | None) -> Prediction:
        loop, start = asyncio.get_running_loop(), time.perf_counter()

        def relay(text: str) -> None:
            assert on_text
            loop.call_soon_threadsafe(on_text, text)

        with self._pending.track_inprogress():
            future = self._answerer.submit(encoded, relay if on_text else None)
            prediction = await asyncio.wrap_future(future)
        seconds, spent = time.perf_counter() - start, timings.get()
        self._seconds.observe(seconds)
        spent["decode"] = max(spent.get("decode", 0), seconds)
        return prediction

    def _backlog(self) -> float:
        return self.gate.inside * self.pace.seconds_per_item
