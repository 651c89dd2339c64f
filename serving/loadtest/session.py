"""One test from start to end: storing its photos, its steps, its progress and tidying up."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from serving.loadtest import report, workload
from serving.loadtest.loops import Run, Timing, sweep
from serving.loadtest.results import Step
from serving.loadtest.target import Target
from serving.loadtest.workload import Call, Sample
from serving.signals import on_stop

_STOPPING = "stopping: waiting for the last replies, then deleting the test's photos"


@dataclass(frozen=True)
class Plan:
    """A step for each of `rates` and then of `clients`; or a sweep that starts at the one rate."""

    rates: Sequence[float]
    clients: Sequence[int]
    sweep: bool
    new_share: float
    distinct: bool
    timing: Timing


class Session:
    """A signal stops the load. The step so far is kept, and tidying up goes on."""

    def __init__(self, target: Target, plan: Plan) -> None:
        self.steps: list[Step] = []
        self.stopped_by: int | None = None
        self._target, self._plan = target, plan
        console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._bar = self._progress.add_task("")

    async def run(self, samples: Sequence[Sample]) -> None:
        loop = asyncio.get_running_loop()

        # It outlasts the loop, so that a second Ctrl-C cannot cost the report either.
        def stop(number: int, _: object) -> None:
            self._target.stopping, self.stopped_by = True, number
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._say, _STOPPING)

        on_stop(stop)
        with self._progress:
            async with self._target:
                await self._apply(await self._prepare(samples))
                self._progress.update(self._bar, description="deleting the test's photos")

    async def _prepare(self, samples: Sequence[Sample]) -> Iterator[Call]:
        share = self._plan.new_share
        new = workload.new_calls(samples) if share else iter(())
        if share == 1:
            await self._target.access()  # any will do, since new photos are not kept
            return new
        self._progress.update(self._bar, description="storing photos", total=len(samples))
        stored = await self._target.store(samples, lambda: self._progress.advance(self._bar))
        asked = workload.queries(stored, self._plan.distinct)
        return workload.mixed(workload.stored_calls(asked), new, share)

    async def _apply(self, calls: Iterator[Call]) -> None:
        if self._plan.sweep:
            await sweep(lambda rate: self._step(calls, rate=rate), *self._plan.rates)
            return
        for rate in self._plan.rates:
            await self._step(calls, rate=rate)
        for clients in self._plan.clients:
            await self._step(calls, clients=clients)

    async def _step(self, calls: Iterator[Call], rate: float = 0, clients: int = 0) -> Step | None:
        if self._target.stopping:
            return None
        run = Run(self._target, calls, self._plan.timing)
        watcher = asyncio.create_task(self._watch(run))
        step = await (run.open_loop(rate, len(self.steps)) if rate else run.closed_loop(clients))
        watcher.cancel()
        self.steps.append(step)
        self._say(report.one_line(step))
        for warning in step.warnings:
            self._say(f"warning: {warning}")
        return step

    async def _watch(self, run: Run) -> None:
        while True:
            answers = sum(tally.answers for tally in run.tallies.values())
            errors = sum(tally.errors.total() for tally in run.tallies.values())
            self._progress.update(
                self._bar,
                description=f"step {len(self.steps) + 1}: {answers} answers, {errors} errors",
                completed=run.now(),
                total=self._plan.timing.seconds,
            )
            await asyncio.sleep(0.5)

    def _say(self, text: str) -> None:
        # Tidying up must outlive a closed terminal, or a `tee` that Ctrl-C ended (Rich then exits).
        with suppress(OSError, SystemExit):
            self._progress.console.print(text)
