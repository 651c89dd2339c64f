"""The server under test, and a record of what the test has put in its store."""

import asyncio
import json
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from http import HTTPStatus
from operator import getitem
from typing import Self, TypeVar

from serving.loadtest.client import Client, LoadTestError, Reply, Request
from serving.loadtest.workload import Photo, Sample

Item = TypeVar("Item")

# How long setting up and tidying up wait for the server.
PATIENCE = 60.0
# How long a server may go on reading a photo after its request has failed.
SETTLE_SECONDS = 5.0
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_AT_ONCE = 4


class Target:
    """Leaving the `async with` block deletes the photos that `store` added, and no others."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        self.client = Client(url, api_key)
        self.stopping = False  # once set, nothing more is sent
        self._sent: set[str] = set()
        self._unsettled: set[str] = set()  # the server may yet store these

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._tidy_up()
        finally:
            self.client.close()

    async def access(self) -> str:
        """What the key allows: `full` or `ask`. Fails unless a signqa server takes it."""
        try:
            reply = await self.client.send(Request("GET", "/v1/access"), PATIENCE)
        except OSError as error:
            raise LoadTestError(f"cannot reach {self.client.url}: {_reason(error)}") from error
        if reply.status == HTTPStatus.UNAUTHORIZED:
            raise LoadTestError("the server wants a valid API key: put it in SIGNQA_API_KEY")
        if not (access := _text(reply, "access")):
            raise LoadTestError(f"{self.client.url} does not answer as signqa: {_refusal(reply)}")
        return access

    async def store(
        self, samples: Sequence[Sample], advance: Callable[[], object] = lambda: None
    ) -> list[Sample]:
        """The same samples by id, once the server holds them."""
        if await self.access() != "full" and any(isinstance(s.photo, Photo) for s in samples):
            raise LoadTestError(
                "an ask-only key could not delete the test's photos: "
                "use a full key, --new-share 1, or questions about stored ids"
            )
        ids: dict[Photo | str, str] = {}

        async def store_one(photo: Photo | str) -> None:
            if not self.stopping:
                try:
                    ids[photo] = await (
                        self._find(photo) if isinstance(photo, str) else self._add(photo)
                    )
                except (OSError, LoadTestError) as error:
                    name = photo if isinstance(photo, str) else photo.name
                    raise LoadTestError(f"{name}: {_reason(error)}") from error
                advance()

        await _for_each(store_one, (sample.photo for sample in samples))
        return [Sample(ids[s.photo], s.questions) for s in samples if s.photo in ids]

    async def _find(self, image_id: str) -> str:
        _expect(await self._insist(Request("GET", f"/v1/images/{image_id}")), HTTPStatus.OK)
        return image_id

    async def _add(self, photo: Photo) -> str:
        upload = photo.unique()
        self._sent.add(upload.image_id)
        self._unsettled.add(upload.image_id)
        # It is heard out even after Ctrl-C: given up on, it could be stored after its deletion.
        reply = await self._insist(upload.request())
        if reply.status < 500 or reply.status == HTTPStatus.INSUFFICIENT_STORAGE:
            self._unsettled.remove(upload.image_id)
        _expect(reply, HTTPStatus.OK)
        return upload.image_id

    async def _tidy_up(self) -> None:
        if self._unsettled:
            await asyncio.sleep(SETTLE_SECONDS)
        try:
            await _for_each(self._delete, list(self._sent))
        except (OSError, LoadTestError) as error:
            with tempfile.NamedTemporaryFile("w", prefix="signqa-left-", delete=False) as file:
                file.writelines(f"{image_id}\n" for image_id in self._sent)
            raise LoadTestError(
                f"cannot delete {len(self._sent)} of the test's photos ({_reason(error)}): "
                f"their ids are in {file.name}"
            ) from error

    async def _delete(self, image_id: str) -> None:
        reply = await self._insist(Request("DELETE", f"/v1/images/{image_id}"))
        _expect(reply, HTTPStatus.NO_CONTENT, HTTPStatus.NOT_FOUND)
        self._sent.remove(image_id)

    async def _insist(self, request: Request) -> Reply:
        """Waits out a server that is busy, or that the test has brought down for a while."""
        async with asyncio.timeout(PATIENCE):
            while True:
                with suppress(OSError):
                    if (reply := await self.client.send(request, PATIENCE)).status not in _BUSY:
                        return reply
                await asyncio.sleep(0.5)


async def _for_each(action: Callable[[Item], Awaitable[None]], items: Iterable[Item]) -> None:
    """A few at a time. After a failure, those under way finish and no more start."""
    remaining, failures = iter(items), list[Exception]()

    async def work() -> None:
        try:
            while not failures and (item := next(remaining, None)) is not None:
                await action(item)
        except Exception as error:
            failures.append(error)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    if failures:
        raise failures[0]


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "no reply in time"


def _text(reply: Reply, *keys: str) -> str:
    """A string in a JSON reply, safe to print, or nothing."""
    try:
        return "".join(filter(str.isprintable, reduce(getitem, keys, json.loads(reply.body))))
    except (ValueError, LookupError, TypeError):
        return ""


def _refusal(reply: Reply) -> str:
    return f"status {reply.status} {_text(reply, 'error', 'message')}".rstrip()


def _expect(reply: Reply, *statuses: HTTPStatus) -> None:
    if reply.status not in statuses:
        raise LoadTestError(_refusal(reply))
