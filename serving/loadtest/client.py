"""An HTTP/1.1 client that does little else, since it often shares cores with the server."""

import asyncio
import re
import resource
import ssl
import time
from collections import deque
from typing import NamedTuple, cast
from urllib.parse import quote, urlsplit

import httptools

from signqa.errors import SignqaError

MAX_CONNECTIONS = 4096
# Servers close idle connections after five seconds or more. Reusing one just then would fail.
_IDLE_SECONDS = 2


class LoadTestError(SignqaError):
    """The test cannot start, or cannot tidy up."""


class Request(NamedTuple):
    """`body` is in parts, so that requests share one copy of a photo."""

    method: str
    path: str
    body: tuple[bytes, ...] = ()
    content_type: str = "application/json"


class Reply(NamedTuple):
    status: int
    body: bytes


class Client:
    """Keeps a connection for each request in flight. It uses no proxy and follows no redirect."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        try:
            parts = urlsplit(url)
            self._tls = ssl.create_default_context() if parts.scheme == "https" else None
            self._address = parts.hostname or "", parts.port or (443 if self._tls else 80)
            host = parts.netloc.encode("idna").decode()
        except ValueError:
            parts = urlsplit("")
        # The URL is not repeated here, in case it holds a secret.
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise LoadTestError("the URL must look like http://127.0.0.1:8000")
        if "@" in host or parts.query:
            raise LoadTestError("the URL takes no user or query: put a key in SIGNQA_API_KEY")
        self._prefix = quote(parts.path.rstrip("/"), "/%")
        self.url = f"{parts.scheme}://{host}{self._prefix}"
        self._headers = f"Host: {host}\r\n"
        if api_key := (api_key or "").strip():
            if not re.fullmatch("[!-~]+", api_key):
                raise LoadTestError("give one API key, in ASCII and with no spaces")
            self._headers += f"Authorization: Bearer {api_key}\r\n"
        self._idle: deque[_Connection] = deque()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * MAX_CONNECTIONS)), hard)
        )

    async def send(self, request: Request, timeout: float) -> Reply:
        """Raises `OSError`, of which `TimeoutError` is one kind."""
        head = (
            f"{request.method} {self._prefix}{request.path} HTTP/1.1\r\n{self._headers}"
            f"Content-Type: {request.content_type}\r\n"
            f"Content-Length: {sum(map(len, request.body))}\r\n\r\n"
        )
        async with asyncio.timeout(timeout):
            connection = self._reuse() or await self._connect()
            try:
                reply = await connection.exchange([head.encode(), *request.body])
            except BaseException:
                connection.transport.abort()
                raise
        self._idle.append(connection)
        return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.abort()

    def _reuse(self) -> "_Connection | None":
        stale = time.perf_counter() - _IDLE_SECONDS
        while self._idle and self._idle[0].last_used < stale:
            self._idle.popleft().transport.abort()
        while self._idle:
            if not (connection := self._idle.pop()).transport.is_closing():
                return connection
        return None

    async def _connect(self) -> "_Connection":
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(_Connection, *self._address, ssl=self._tls))[1]


class _Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._body: list[bytes] = []
        self.last_used = 0.0

    def exchange(self, parts: list[bytes]) -> asyncio.Future[Reply]:
        if self.transport.is_closing():
            raise ConnectionError("the server closed the connection")
        self._reply, self._body = asyncio.get_running_loop().create_future(), []
        self.transport.writelines(parts)
        return self._reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail("the reply is not HTTP")

    def connection_lost(self, error: Exception | None) -> None:
        self._fail("the server closed the connection")

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        self.last_used = time.perf_counter()
        if self._reply and not self._reply.done():
            self._reply.set_result(Reply(self._parser.get_status_code(), b"".join(self._body)))
        # A refusal may come while the body is still being sent.
        if not self._parser.should_keep_alive() or self.transport.get_write_buffer_size():
            self.transport.abort()

    def _fail(self, reason: str) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError(reason))
