"""Every failure as a status and one JSON shape."""

import json
import logging
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from featurestore.errors import PhotoDeleted, StoreError, StoreFull, UploadLimit
from signqa.errors import (
    AmbiguousName,
    BadImage,
    BadQuestion,
    EndpointFailure,
    ImageTooLarge,
    MissingFeatures,
    ModelFailure,
    NoModel,
    SignqaError,
    UnknownImage,
)

log = logging.getLogger("signqa")
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class BadRequest(SignqaError):
    """The body does not parse, or a field is missing or of the wrong type."""


class BodyTooLarge(SignqaError):
    """Past the limit on a request's bytes."""


class Unauthorized(SignqaError):
    """The key is missing or wrong."""


class Forbidden(SignqaError):
    """The request comes from another site's page, or its key may only ask."""


class UnknownModel(SignqaError):
    """The server has no such model."""


class DeadlineExceeded(SignqaError):
    """The request's time ran out."""


class Unavailable(SignqaError):
    """A deployment has no replica that could finish the work."""


class Overloaded(SignqaError):
    """A queue is full. It should have room in `retry_after` seconds."""

    def __init__(self, queue: str, retry_after: int = 1) -> None:
        super().__init__(f"too many {queue} are waiting: try again in {retry_after} s")
        self.queue, self.retry_after = queue, retry_after


# The first match wins, so each class comes before its base.
_KINDS: dict[type[Exception], tuple[int, str]] = {
    Overloaded: (429, "overloaded"),
    BadRequest: (400, "bad_request"),
    BadQuestion: (400, "bad_question"),
    ImageTooLarge: (413, "image_too_large"),
    BadImage: (400, "bad_image"),
    Unauthorized: (401, "unauthorized"),
    Forbidden: (403, "forbidden"),
    AmbiguousName: (409, "ambiguous_name"),
    UnknownImage: (404, "unknown_image"),
    UnknownModel: (404, "unknown_model"),
    NoModel: (404, "unknown_model"),
    MissingFeatures: (409, "missing_features"),
    EndpointFailure: (502, "endpoint_failure"),
    BodyTooLarge: (413, "body_too_large"),
    ModelFailure: (500, "model_failure"),
    DeadlineExceeded: (504, "deadline_exceeded"),
    Unavailable: (503, "unavailable"),
    PhotoDeleted: (409, "deleted"),
    StoreFull: (507, "store_full"),
    UploadLimit: (507, "store_full"),
    StoreError: (500, "store_error"),
}
EXPECTED = tuple(_KINDS)


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body. A fault of the server's own is also logged."""
    status, code, message = 500, "internal_error", "the server failed: its log has the cause"
    if isinstance(error, EXPECTED):
        status, code = next(kind for cls, kind in _KINDS.items() if isinstance(error, cls))
        message = str(error)
        if status == 500:
            log.error(message, exc_info=error.__cause__)
    elif isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return describe(BadRequest(f"{fault['loc'][-1]}: {fault['msg']}"))
    elif isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail}: /docs describes the routes"
        code = HTTPStatus(status).name.lower()
    return status, {"error": {"code": code, "message": message}}


def in_json(value: object) -> bytes:
    """A file name that is not Unicode comes out as JSON's own escapes."""
    return _ENCODER.encode(value).encode(errors="backslashreplace")


class Reply(JSONResponse):
    def render(self, content: object) -> bytes:
        return in_json(content)


def error_reply(error: Exception) -> Reply:
    if isinstance(error, Overloaded):
        return _refusal(error.queue, error.retry_after)
    status, body = describe(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, Unauthorized):
        headers = {"WWW-Authenticate": "Bearer"}
    return Reply(body, status, headers)


@lru_cache(maxsize=64)
def _refusal(queue: str, retry_after: int) -> Reply:
    """Made once: in an overload, refusals outnumber answers and take their time."""
    status, body = describe(Overloaded(queue, retry_after))
    return Reply(body, status, {"Retry-After": str(retry_after)})
