"""Continuous batching: answers join and leave one decoding loop between its steps."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from signqa.backends.graph import Array
from signqa.batching import attempt, run_isolated
from signqa.bundle import Bundle
from signqa.errors import ModelFailure, SignqaError
from signqa.generating.device import open_half, turn_taking
from signqa.generating.layout import Node, Turn, lay_out
from signqa.runtime import Runtime

Result = TypeVar("Result")

_CPU_ANSWERS, _GPU_ANSWERS = 32, 128
_CPU_CACHE_BYTES, _GPU_CACHE_BYTES = 2**28, 2**31
_AMPLE_ROWS = 1024  # for an answer and its input
# The chance at which a drafted token pays for itself. On a CPU it rises as more answers share
# the cost of a step; on a GPU tokens are nearly free.
_LONE_WORTH, _CROWDED_WORTH, _GPU_WORTH = 0.25, 0.55, 0.03


class Search(Protocol):
    """Chooses one answer's tokens."""

    rows_needed: int  # in the cache, at most

    def propose(self, worth: float) -> list[Node]:
        """The tokens to run next, with any drafts whose chance is `worth` or more."""

    def advance(self, best: Array, scores: Array) -> bool:
        """Takes the likeliest tokens after each of those, and says whether it has finished."""


@dataclass(eq=False)
class _Job:
    source: Array
    search: Search
    result: Callable[[], Any]
    progress: Callable[[], object]
    future: Future[Any] = field(default_factory=Future)
    source_rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    own_rows: list[int] = field(default_factory=list)


class DecodingLoop:
    """Thread-safe. Its thread runs only while there is work."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.session = open_half(bundle, runtime, "decoder")
        self._turn = turn_taking(runtime)
        self._max_running = _GPU_ANSWERS if runtime.on_gpu else _CPU_ANSWERS
        port = self.session.inputs["cache"]
        self._row_shape = cast("tuple[int, ...]", port.shape[1:])
        room = _GPU_CACHE_BYTES if runtime.on_gpu else _CPU_CACHE_BYTES
        room = min(room, (runtime.gpu_bytes or 4 * room) // 4)
        rows = room // (math.prod(self._row_shape) * port.dtype.itemsize)
        self._make_cache(min(rows, self._max_running * _AMPLE_ROWS))
        self._waiting: deque[_Job] = deque()
        self._running: list[_Job] = []
        self._lock, self._awake = threading.Lock(), False
        self._thread = ThreadPoolExecutor(1, "decode")

    def submit(
        self,
        source: Array,
        search: Search,
        result: Callable[[], Result],
        progress: Callable[[], object] = bool,
    ) -> Future[Result]:
        """`source` is the encoder's output. The loop's thread calls `progress` after each step."""
        job = _Job(source, search, result, progress)
        with self._lock:
            self._waiting.append(job)
            if not self._awake:
                self._thread.submit(self._work)
                self._awake = True
        return job.future

    def blank_source(self, length: int) -> Array:
        return np.zeros((length, *self._row_shape), self.session.inputs["cache"].dtype)

    def _work(self) -> None:
        while True:
            for job in [job for job in self._running if job.future.cancelled()]:
                self._end(job, None)
            while self._waiting and self._has_room_for(self._waiting[0]):
                self._running.append(job := self._waiting.popleft())
                self._try(job, self._admit)
            if jobs := list(self._running):
                found = attempt(partial(run_isolated, self._step), jobs)
                outcomes = [found] * len(jobs) if isinstance(found, SignqaError) else found
                for job, outcome in zip(jobs, outcomes, strict=True):
                    self._try(job, partial(self._advance, outcome=outcome))
            with self._lock:
                if not (self._waiting or self._running):
                    self._awake = False
                    return

    def _has_room_for(self, job: _Job) -> bool:
        fits = len(job.source) + job.search.rows_needed <= len(self._free)
        return not self._running or (fits and len(self._running) < self._max_running)

    def _admit(self, job: _Job) -> None:
        if job.future.cancelled():
            self._end(job, None)
            return
        length = len(job.source)
        if (needed := length + job.search.rows_needed) > len(self._free):  # so it is alone
            self._make_cache(needed)
        rows, self._free[-needed:] = self._free[: -needed - 1 : -1], []
        job.source_rows, job.own_rows = np.array(rows[:length]), rows[length:]
        self.session.put(self._cache, job.source_rows, job.source)

    def _step(self, jobs: Sequence[_Job]) -> list[tuple[Array, Array]]:
        """Changes no search, so that it can be tried again with fewer."""
        session = self.session
        worth = _CROWDED_WORTH + (_LONE_WORTH - _CROWDED_WORTH) / len(jobs) ** 0.5
        worth = _GPU_WORTH if session.fixed_shapes else worth
        turns = [Turn(job.search.propose(worth), job.source_rows, job.own_rows) for job in jobs]
        feed = lay_out(turns, session.fixed_shapes)
        with self._turn:
            outputs = session.run({"cache": self._cache, **feed}, keep=["keys_values"])
        rows = np.array([node.row for turn in turns for node in turn.nodes])
        session.put(self._cache, rows, outputs["keys_values"])
        ends = np.cumsum([len(turn.nodes) for turn in turns]).tolist()
        parts = map(slice, [0, *ends], ends)
        return [(outputs["best"][part], outputs["scores"][part]) for part in parts]

    def _advance(self, job: _Job, outcome: tuple[Array, Array] | SignqaError) -> None:
        if isinstance(outcome, SignqaError):
            raise outcome
        if np.isnan(outcome[1]).any():
            raise ModelFailure("the model failed on this input: its scores are not numbers")
        if job.search.advance(*outcome):
            self._end(job, job.result())
        else:
            job.progress()

    def _try(self, job: _Job, action: Callable[[_Job], None]) -> None:
        """One answer's failure, or its caller's, must not stop the loop."""
        try:
            action(job)
        except SignqaError as error:
            self._end(job, error)
        except Exception as error:
            self._end(job, ModelFailure(f"the model failed on this input: {error!r}"))

    def _end(self, job: _Job, outcome: object) -> None:
        self._running.remove(job)
        self._free += [*job.source_rows.tolist(), *job.own_rows][::-1]
        # Only now does it count as running, since a running future cannot be cancelled.
        if job.future.set_running_or_notify_cancel():
            failed = isinstance(outcome, SignqaError)
            (job.future.set_exception if failed else job.future.set_result)(outcome)  # type: ignore[arg-type]

    def _make_cache(self, rows: int) -> None:
        self._cache = self.session.zeros("cache", (rows + 1, *self._row_shape))
        # Rows are used again last in, first out, so a quiet server touches little memory.
        self._free = list(range(rows))[::-1]
