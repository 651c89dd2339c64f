"""Calls to the endpoint, within the limits on time, retries, calls and concurrency."""

import asyncio
import random
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import openai

from signqa.agents.client import ChatClient
from signqa.agents.config import Config
from signqa.errors import EndpointFailure
from signqa.lazy import Lazy

Result = TypeVar("Result")

_FIRST_BACKOFF, _MAX_BACKOFF, _MAX_PAUSE = 0.5, 8, 3600  # seconds


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="endpoint", daemon=True).start()
    return loop


_loop = Lazy(_start_loop)


def in_background(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """All calls run on one loop, so the limits need no locks. Cancelling hangs up."""
    return asyncio.run_coroutine_threadsafe(work, _loop())


class Endpoint:
    """What all questions share. Opening it makes no call."""

    def __init__(self, config: Config) -> None:
        self.config, self.client = config, ChatClient(config)
        self.slots = asyncio.Semaphore(config.concurrency)
        self.paused_until = self.last_reply = 0.0
        # Questions take turns too, which bounds the decoded photos in memory.
        self._turns = asyncio.Semaphore(config.concurrency)

    @asynccontextmanager
    async def session(self) -> AsyncIterator["Session"]:
        """Waiting for a turn uses up the deadline only while the endpoint gives no replies.

        So a long file of questions gets through a slow endpoint, and soon past a dead one.
        """
        arrived = time.monotonic()
        async with self._turns:
            yield Session(self, max(arrived, self.last_reply) + self.config.deadline)


class Session:
    """One question's calls. Each raises `EndpointFailure`."""

    def __init__(self, endpoint: Endpoint, ends: float) -> None:
        self._endpoint, self.config, self._ends = endpoint, endpoint.config, ends
        self.calls = 0
        self.trace: list[dict[str, object]] = []

    def note(self, step: str, **facts: object) -> None:
        self.trace.append({"step": step, **facts})

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        late = EndpointFailure(f"no answer within the deadline of {self.config.deadline:g} s")
        if (left := self._ends - time.monotonic()) <= 0:
            raise late
        try:
            async with asyncio.timeout(left):
                yield
        except TimeoutError:
            raise late from None

    async def ask(
        self, step: str, instructions: str, data: str, image: str | None = None, **facts: object
    ) -> str:
        start = time.monotonic()
        try:
            async with self.in_time():
                facts["reply"] = reply = await self._with_retries(instructions, data, image)
            return reply
        except EndpointFailure as error:
            facts["error"] = str(error)
            raise
        finally:
            self.note(step, **facts, seconds=round(time.monotonic() - start, 3))

    async def _with_retries(self, instructions: str, data: str, image: str | None) -> str:
        endpoint, config = self._endpoint, self.config
        for retry in range(config.retries + 1):
            backoff = min(_FIRST_BACKOFF * 2**retry, _MAX_BACKOFF) * random.uniform(0.75, 1)
            async with endpoint.slots:
                await self._permission()
                try:
                    async with asyncio.timeout(config.timeout):
                        reply = await endpoint.client.chat(instructions, data, image)
                    endpoint.last_reply = time.monotonic()
                    return reply
                except TimeoutError:
                    fault = f"the endpoint gave no reply within {config.timeout:g} s"
                except openai.APIConnectionError:
                    fault = "cannot reach the endpoint"
                except openai.APIStatusError as error:
                    fault, status = endpoint.client.describe(error), error.status_code
                    if status not in (408, 409, 429) and status < 500:
                        break
                    asked = retry_after(error.response.headers)
                    if status == 429 or asked is not None:  # it holds for every question
                        until = time.monotonic() + (backoff if asked is None else asked)
                        endpoint.paused_until, backoff = max(endpoint.paused_until, until), 0
            if retry < config.retries:
                await asyncio.sleep(backoff)
        raise EndpointFailure(fault)

    async def _permission(self) -> None:
        while (pause := self._endpoint.paused_until - time.monotonic()) > 0:
            if self._endpoint.paused_until > self._ends:
                raise EndpointFailure(f"the endpoint asks for no calls in the next {pause:.0f} s")
            await asyncio.sleep(pause)
        if self.calls >= self.config.max_calls:
            raise EndpointFailure(f"the question has used its {self.config.max_calls} calls")
        self.calls += 1


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks us to wait, if it says."""
    value = headers.get("retry-after", "")
    forms: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(value),
        lambda: parsedate_to_datetime(value).timestamp() - time.time(),
    )
    for read in forms:
        with suppress(ValueError, OverflowError):
            if (seconds := read()) >= 0:
                return min(seconds, _MAX_PAUSE)
    return None
