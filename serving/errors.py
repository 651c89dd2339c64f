"""Every failure as a status and one JSON shape."""

import asyncio
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from featurestore.errors import StoreError, StoreFull
from signqa.errors import (
    BadImage,
    BadQuestion,
    ImageTooLarge,
    ModelFailure,
    SignqaError,
    UnknownImage,
)

_LINGER_SECONDS = 5


class BadRequest(SignqaError):
    """The body does not parse, or a field is missing or of the wrong type."""


class BodyTooLarge(SignqaError):
    """Past the limit on a request's bytes."""


class Forbidden(SignqaError):
    """The request comes from another site's page."""


# The first match wins, so each class comes before its base.
_KINDS: dict[type[Exception], tuple[int, str]] = {
    BadRequest: (400, "bad_request"),
    BadQuestion: (400, "bad_question"),
    ImageTooLarge: (413, "image_too_large"),
    BadImage: (400, "bad_image"),
    Forbidden: (403, "forbidden"),
    UnknownImage: (404, "unknown_image"),
    BodyTooLarge: (413, "body_too_large"),
    ModelFailure: (500, "model_failure"),
    StoreFull: (507, "store_full"),
    StoreError: (500, "store_error"),
}
EXPECTED = tuple(_KINDS)


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body."""
    status, code, message = 500, "internal_error", "the server failed: its log has the cause"
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        code = HTTPStatus(status).name.lower()
    elif isinstance(error, EXPECTED):
        status, code = next(kind for cls, kind in _KINDS.items() if isinstance(error, cls))
        message = str(error)
    return status, {"error": {"code": code, "message": message}}


class ErrorResponse(JSONResponse):
    def __init__(self, error: Exception) -> None:
        status, body = describe(error)
        super().__init__(body, status, error.headers if isinstance(error, HTTPException) else None)
        self._body_unread = isinstance(error, BodyTooLarge | Forbidden)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        head = {"type": "http.response.start", "status": self.status_code}
        await send(head | {"headers": self.raw_headers})
        await send(
            {"type": "http.response.body", "body": self.body, "more_body": self._body_unread}
        )
        if self._body_unread:
            # The reply is out. Closing on a client that is still sending would reset the
            # connection before it reads that reply, so what it sends is dropped for a while.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while (await receive()).get("more_body"):
                        pass
            await send({"type": "http.response.body"})
