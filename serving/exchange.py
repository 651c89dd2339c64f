"""One request's life: its id, deadline, memory and timings, and whether its client is there."""

import asyncio
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serving.errors import DeadlineExceeded, Overloaded
from serving.metrics import Metrics

# What the bodies of all requests in flight may hold. Small ones do not count, so that uploads
# cannot crowd out questions.
MAX_HELD_BYTES = 384 << 20
_SMALL_BODY = 128 << 10
_LINGER_SECONDS = 5
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")

# Seconds that the current request has spent in each place. Of many items, the slowest counts.
timings: ContextVar[dict[str, float]] = ContextVar("timings")


def note_times(seconds: Mapping[str, float]) -> None:
    for place, own in seconds.items():
        spent = timings.get()
        spent[place] = max(spent.get(place, 0), own)


class BodyMemory:
    """Counts bytes as they arrive, so a client cannot take room just by announcing a body."""

    def __init__(self, metrics: Metrics) -> None:
        self.held = 0
        self._rejections = metrics.rejections.labels("bytes")

    def check(self, more: int) -> None:
        if more > 0 and self.held + more > MAX_HELD_BYTES:
            self._rejections.inc()
            raise Overloaded("bytes")


class Exchange:
    """Stands between the server's `receive` and `send` and the app's."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, memory: BodyMemory) -> None:
        self.start, self.status = time.perf_counter(), 0
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id = self.headers.get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(self.id):
            self.id = b"%032x" % random.getrandbits(128)
        self._scope, self._receive, self._send, self._memory = scope, receive, send, memory
        self._spent: dict[str, float] = {}
        self._declared = int(self.headers.get(b"content-length", 0))
        self._body_unread = bool(self._declared) or b"transfer-encoding" in self.headers
        self._received = self._held = 0
        self._watcher: asyncio.Task[None] | None = None
        self._left = self._lingering = False

    async def run(self, app: ASGIApp, seconds: float) -> None:
        """Cancels the app at the deadline or when the client leaves, which empties its queues."""
        timings.set(self._spent)
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                await app(self._scope, self.receive, self.send)
        except TimeoutError:
            if not (self._left or self.status):
                raise DeadlineExceeded(f"no reply within the deadline of {seconds:g} s") from None
        finally:
            if self._watcher:
                self._watcher.cancel()

    async def receive(self) -> Message:
        """Once the body has been read, the connection is watched for the client leaving."""
        if not self._received:
            self._memory.check(self._declared - _SMALL_BODY)
        message = await self._receive()
        self._left = message["type"] == "http.disconnect"
        self._received += len(message.get("body", b""))
        self._body_unread = message.get("more_body", False)
        if (more := self._received - _SMALL_BODY - self._held) > 0:
            self._memory.check(more)
            self._memory.held += more
            self._held += more
        if not (self._body_unread or self._left or self._watcher):
            self._watcher = asyncio.create_task(self._watch())
        return message

    async def send(self, message: Message) -> None:
        if self._left:
            return
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message = {**message, "headers": [*message["headers"], *self._reply_headers()]}
        elif self._lingering:
            message = {**message, "more_body": True}
        await self._send(message)

    def release(self) -> None:
        self._memory.held -= self._held

    async def linger(self) -> None:
        """Closing on a client that is still sending would reset it before it read the reply."""
        if self._lingering:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while (await self._receive()).get("more_body"):
                        pass
            await self._send({"type": "http.response.body"})

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not (self.status or self._deadline.expired()):
            self._left = True
            self._deadline.reschedule(0)

    def _reply_headers(self) -> list[tuple[bytes, bytes]]:
        self._spent["total"] = time.perf_counter() - self.start
        timing = ", ".join([f"{name};dur={1000 * s:.1f}" for name, s in self._spent.items()])
        headers = [(b"x-request-id", self.id), (b"server-timing", timing.encode())]
        # Otherwise uvicorn drops the rest of the body, and the connection serves again.
        self._lingering = self._body_unread and (
            self.status in (413, 504)
            or b"expect" in self.headers
            or b"close" in self.headers.get(b"connection", b"").lower()
            or self._scope["http_version"] == "1.0"
        )
        return [*headers, (b"connection", b"close")] if self._lingering else headers
