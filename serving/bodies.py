"""Turns request bodies into photos and questions, within limits. Errors name the cause."""

import asyncio
import binascii
import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from featurestore.codec import is_image_id
from serving.errors import BadRequest, BodyTooLarge
from serving.guard import require_full
from serving.schemas import PhotoFields, Queries, Query, UploadFields
from serving.service import Ask
from signqa import images
from signqa.errors import BadImage, SignqaError
from signqa.storing.cached_reader import Upload
from signqa.validation import first_fault

Model = TypeVar("Model", bound=BaseModel)

# Room for the largest photo with a form's other fields, and for it in base64.
MAX_FORM_BYTES = images.MAX_BYTES + (1 << 20)
MAX_JSON_BYTES = images.MAX_BYTES * 3 // 2
_MAX_JSON_VALUES = 300_000
_DATA_URL = re.compile(r"data:[^,]{0,100};base64,")


class _FormParser(MultiPartParser):
    spool_max_size = MAX_FORM_BYTES  # a photo is never written to disk
    complete = False

    def on_end(self) -> None:
        self.complete = True


async def upload(request: Request) -> Upload:
    if not _is_form(request):
        return Upload(await _body(request, images.MAX_BYTES), keep=_may_keep(request))
    fields, file = await _form(request)
    if file is None:
        raise BadRequest("the form has no file: send the photo as a file named image")
    return Upload(file, keep=_may_keep(request) and _validated(UploadFields, fields).store)


async def query(request: Request) -> Ask:
    return await _ask(request, *await _fields(request, Query))


async def photo(request: Request) -> Upload | str:
    return await _photo(request, *await _fields(request, PhotoFields))


async def queries(request: Request) -> list[Ask | Exception]:
    """An item that is bad has its error in its place."""
    batch = await parsed(request, Queries)
    asks: list[Ask | Exception] = []
    for item in batch.items:
        try:
            given = _validated(Query, item)
            if not batch.store:
                given.store = False
            if "model" not in given.model_fields_set:
                given.model = batch.model
            asks.append(await _ask(request, given))
        except SignqaError as error:
            asks.append(error)
    return asks


async def parsed(request: Request, model: type[Model]) -> Model:
    return _validated(model, await _json(request))


def stored_photo(request: Request, id_or_name: str) -> str:
    if not is_image_id(id_or_name):  # unlike ids, names can be guessed
        require_full(request.auth, "name a photo except by its id")
    return id_or_name


async def inline_photo(request: Request, text: str, keep: bool) -> Upload:
    return Upload(await asyncio.to_thread(_from_base64, text), keep=keep and _may_keep(request))


async def _fields(request: Request, model: type[Model]) -> tuple[Model, bytes | None]:
    """From JSON or a form, with the form's file."""
    if not _is_form(request):
        return await parsed(request, model), None
    fields, file = await _form(request)
    return _validated(model, fields if file is None else fields | {"image": ""}), file


async def _ask(request: Request, given: Query, file: bytes | None = None) -> Ask:
    return Ask(await _photo(request, given, file), given.question, given.model, given.lines)


async def _photo(request: Request, given: PhotoFields, file: bytes | None) -> Upload | str:
    if given.image_id is not None:
        return stored_photo(request, given.image_id)
    if file is None:
        return await inline_photo(request, given.image or "", given.store)
    return Upload(file, keep=given.store and _may_keep(request))


def _may_keep(request: Request) -> bool:
    """`?store=false` counts on every route: to overlook it would keep what was meant to go."""
    return _validated(UploadFields, dict(request.query_params)).store


def _validated(model: type[Model], value: object) -> Model:
    if not isinstance(value, dict):
        raise BadRequest(f"expected a JSON object with the fields {', '.join(model.model_fields)}")
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise BadRequest(first_fault(error)) from error


def _from_base64(text: str) -> bytes:
    text = text[prefix.end() :] if (prefix := _DATA_URL.match(text)) else text
    with suppress(ValueError):
        return binascii.a2b_base64(text, strict_mode=True)
    try:  # some encoders break their lines
        return binascii.a2b_base64(text.encode().translate(None, b" \t\r\n"), strict_mode=True)
    except ValueError as error:
        raise BadImage(
            "image is not base64: send the file's bytes, not a path or URL (curl -F image=@FILE)"
        ) from error


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def _json(request: Request) -> object:
    body = await _body(request, MAX_JSON_BYTES)
    # Parsed, an empty list takes twenty times the room that it does as text.
    if len(body) > _MAX_JSON_VALUES and sum(map(body.count, b",[{")) > _MAX_JSON_VALUES:
        raise BodyTooLarge(f"the body has more than {_MAX_JSON_VALUES:,} JSON values")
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
