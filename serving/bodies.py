"""Turns request bodies into photos and questions, within limits. Raises errors that name the cause.

A photo is its file's bytes, or a stored photo's id as text.
"""

import asyncio
import base64
import re
from collections.abc import AsyncGenerator
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from serving.errors import BadRequest, BodyTooLarge
from serving.schemas import Queries, Query
from signqa import images
from signqa.errors import BadImage
from signqa.validation import first_fault

Model = TypeVar("Model", bound=BaseModel)

# Room for the largest photo with a form's other fields, and for it in base64.
MAX_FORM_BYTES = images.MAX_BYTES + (1 << 20)
MAX_JSON_BYTES = images.MAX_BYTES * 3 // 2
_DATA_URL = re.compile(r"\Adata:[^,]{0,100};base64,")


class _FormParser(MultiPartParser):
    spool_max_size = MAX_FORM_BYTES  # a photo is never written to disk
    complete = False

    def on_end(self) -> None:
        self.complete = True


async def upload(request: Request) -> bytes:
    if not _is_form(request):
        return await _body(request, images.MAX_BYTES)
    _, file = await _form(request)
    if file is None:
        raise BadRequest("the form has no file: send the photo as a file named image")
    return file


async def query(request: Request) -> tuple[bytes | str, str]:
    """The photo and the question."""
    if not _is_form(request):
        return await query_from(await _json(request))
    fields, file = await _form(request)
    if file is None:
        return await query_from(fields)
    return file, _validated(Query, fields | {"image": "a file"}).question


async def items(request: Request) -> list[object]:
    """Values for `query_from`, not yet checked."""
    return _validated(Queries, await _json(request)).items


async def query_from(value: object) -> tuple[bytes | str, str]:
    given = _validated(Query, value)
    if given.image_id is not None:
        return given.image_id, given.question
    return await asyncio.to_thread(_from_base64, given.image or ""), given.question


def _validated(model: type[Model], value: object) -> Model:
    if not isinstance(value, dict):
        raise BadRequest(f"expected a JSON object with the fields {', '.join(model.model_fields)}")
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise BadRequest(first_fault(error)) from error


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", text, 1).split()), validate=True)
    except ValueError as error:
        raise BadImage("image is not base64: send the file's bytes, not a path or URL") from error


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def _json(request: Request) -> object:
    body = await _body(request, MAX_JSON_BYTES)
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise BadRequest(f"the body is not JSON in UTF-8: {error}") from error


async def _form(request: Request) -> tuple[dict[str, str], bytes | None]:
    """The text fields, and the one file under whatever name."""
    parser = _FormParser(
        request.headers, _chunks(request, MAX_FORM_BYTES), max_files=1, max_fields=16
    )
    try:
        form = await parser.parse()
        if not parser.complete:
            raise MultiPartException("It ends before its closing boundary.")
    except MultiPartException as error:
        raise BadRequest(f"the multipart form does not parse: {error.message}") from error
    fields, file = {}, None
    for name, value in form.multi_items():
        if isinstance(value, str):
            fields[name] = value
        else:
            file = await value.read()
    await form.close()
    return fields, file


async def _body(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


async def _chunks(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    def check(size: int) -> None:
        if size > limit:
            raise BodyTooLarge(f"the body is larger than the limit of {limit >> 20} MiB")

    check(int(request.headers.get("content-length", 0)))
    size = 0
    try:
        async for chunk in request.stream():
            size += len(chunk)  # a chunked body declares no length
            check(size)
            yield chunk
    except ClientDisconnect as error:
        raise BadRequest("the client left before the body ended") from error
