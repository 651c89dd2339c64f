"""The ways to apply load: an open loop, a closed loop, and a sweep of open loops."""

import asyncio
import random
import time
from array import array
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from serving.loadtest import results
from serving.loadtest.client import MAX_CONNECTIONS
from serving.loadtest.results import Step, Tally
from serving.loadtest.target import Target
from serving.loadtest.workload import Call

# The goal is for the 99th percentile, in which a failed request counts as slow.
GOAL_SHARE = 0.99
# A sweep ends when the highest rate that passed is this near the lowest that failed.
PRECISION = 1.05
_FEWEST_REQUESTS = 5
_BUSY_CLIENT = 0.8  # of one core, which is all that it can use
_PAUSE_AFTER_FAILURE = 0.1
# A server keeps its queues short until it has been calm for a second.
_RECOVERY_SECONDS = 1.2


@dataclass(frozen=True)
class Timing:
    """In seconds: a step's length, the latency goal, and how long a request may take at all."""

    seconds: float
    goal: float = 0.25
    timeout: float = 10


def arrivals(count: int, seconds: float, seed: int) -> Iterator[float]:
    """A Poisson process with its count fixed, so that a short step has the rate it was asked for.

    These are uniform times in order: each is the earliest of those that remain.
    """
    rng, time_left = random.Random(seed), seconds
    for remaining in range(count, 0, -1):
        time_left *= rng.random() ** (1 / remaining)
        yield seconds - time_left


class Run:
    """One step. Make it just before it starts; its `tallies` can be watched meanwhile."""

    def __init__(self, target: Target, calls: Iterator[Call], timing: Timing) -> None:
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self._target, self._calls, self._timing = target, calls, timing
        self._lags = array("d")
        self._in_flight = 0
        self._start, self._start_cpu = time.perf_counter(), time.process_time()

    def now(self) -> float:
        return time.perf_counter() - self._start

    async def open_loop(self, rate: float, seed: int = 0) -> Step:
        """Poisson arrivals, each timed from when it was due: a stall cannot hide behind itself."""
        end = self._timing.seconds
        count = max(1, round(rate * end))
        async with asyncio.TaskGroup() as tasks:
            for sent, due in enumerate(arrivals(count, end, seed)):
                await self._wait_until(due)
                if self._target.stopping:
                    break
                call = next(self._calls)
                if self.now() > end + self._timing.timeout:  # hopelessly behind
                    self.tallies[call.kind].errors[results.NOT_SENT] += count - sent
                    break
                if self._in_flight < MAX_CONNECTIONS:
                    tasks.create_task(self._send(call, due))
                else:
                    self.tallies[call.kind].errors[results.NOT_SENT] += 1
                if sent % 16 == 0:
                    await asyncio.sleep(0)  # replies must be read while catching up
            await self._wait_until(end)
            seconds = min(self.now(), end)
        return self._step(rate, None, seconds)

    async def closed_loop(self, clients: int) -> Step:
        """Each client sends its next request when the last is answered."""

        async def client() -> None:
            while not self._target.stopping and (now := self.now()) < self._timing.seconds:
                if not await self._send(next(self._calls), now):
                    await asyncio.sleep(_PAUSE_AFTER_FAILURE)

        await asyncio.gather(*(client() for _ in range(clients)))
        return self._step(None, clients, min(self.now(), self._timing.seconds))

    async def _wait_until(self, moment: float) -> None:
        while not self._target.stopping and (wait := moment - self.now()) > 0:
            # Timers count whole milliseconds, and a shorter sleep would spin.
            await asyncio.sleep(min(max(wait, 0.001), 0.1))

    async def _send(self, call: Call, due: float) -> bool:
        tally = self.tallies[call.kind]
        self._lags.append(self.now() - due)
        self._in_flight += 1
        try:
            reply = await self._target.client.send(call.request, self._timing.timeout)
        except OSError as error:
            late = isinstance(error, TimeoutError)
            tally.errors[results.TIMEOUT if late else results.CONNECTION] += 1
            return False
        finally:
            self._in_flight -= 1
        now = self.now()
        return tally.add(reply, call.items, now - due, now, self._timing.goal)

    def _step(self, rate: float | None, clients: int | None, seconds: float) -> Step:
        goal = self._timing.goal
        cpu = round((time.process_time() - self._start_cpu) / self.now(), 2)
        lag = results.percentile_ms(self._lags, 99) or 0.0
        total = results.figures(list(self.tallies.values()), seconds, goal)
        warnings = []
        if cpu > _BUSY_CLIENT:
            warnings.append(f"it used {cpu:.0%} of its one core")
        if lag > max(10, 1000 * goal / 5):
            warnings.append(f"1% of its requests left {lag:.0f} ms or more late")
        if unsent := total.errors.get(results.NOT_SENT):
            warnings.append(f"it ran out of time or connections for {unsent} requests")
        return Step(
            rate=rate,
            clients=clients,
            seconds=round(seconds, 2),
            total=total,
            by_photo={k: results.figures([own], seconds, goal) for k, own in self.tallies.items()},
            met_goal=total.within_goal >= GOAL_SHARE,
            client_cpu=cpu,
            send_lag_p99_ms=lag,
            warnings=[f"the client is a bottleneck: {'; '.join(warnings)}"] if warnings else [],
        )


async def sweep(
    measure: Callable[[float], Awaitable[Step | None]], rate: float, growth: float = 2
) -> list[Step]:
    """Multiplies or divides the rate until it crosses the limit, then bisects.

    `measure` runs a step at a rate, or gives None to end the sweep. No step starts in the overload
    that the last one caused.
    """
    steps: list[Step] = []
    passed = failed = 0.0
    while step := await measure(rate):
        steps.append(step)
        if step.met_goal:
            passed = rate
        else:
            failed = rate
        if passed and failed:
            if failed <= passed * PRECISION:
                break
            rate = (passed * failed) ** 0.5
        elif passed:
            rate *= growth
        elif (rate := rate / growth) * step.seconds < _FEWEST_REQUESTS:
            break
        rate = float(f"{rate:.3g}")
        if "429" in step.total.errors:
            await asyncio.sleep(_RECOVERY_SECONDS)
    return steps


def best(steps: Sequence[Step]) -> Step | None:
    """The highest load that met the goal."""
    return max((s for s in steps if s.met_goal), key=lambda s: s.rate or 0, default=None)
