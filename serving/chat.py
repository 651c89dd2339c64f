"""OpenAI's chat format. It keeps no state: a follow-up comes with the earlier messages."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from serving import bodies, openapi, schemas
from serving.config import DEFAULT_MODEL
from serving.errors import EXPECTED, BadRequest, Reply, describe, in_json
from serving.service import Ask, Json, Service

NO_ANSWER = "Ảnh không cho biết điều này."


class ImageUrl(BaseModel):
    url: str = Field(description="A data URL. No other kind is fetched.")


class ChatPart(BaseModel):
    type: str = Field(description="`text` or `image_url`; others are passed over.")
    text: str | None = None
    image_url: ImageUrl | str | None = None


class ChatMessage(BaseModel):
    role: str
    content: Annotated[list[ChatPart], Field(max_length=256, fail_fast=True)] | str | None = None

    @property
    def parts(self) -> list[ChatPart]:
        if isinstance(self.content, str):
            return [ChatPart(type="text", text=self.content)]
        return self.content or []


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Chat(BaseModel):
    """The last user message is the question, and the last image is the photo."""

    model_config = schemas.example(
        {
            "model": DEFAULT_MODEL,
            "messages": [
                {
                    "role": "user",
                    "content": [
                        {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,…"}},
                        {"type": "text", "text": schemas.EXAMPLE_QUESTION},
                    ],
                }
            ],
        }
    )

    messages: list[ChatMessage] = Field(max_length=1000, fail_fast=True)
    model: schemas.ModelName = DEFAULT_MODEL
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    store: schemas.Keep | None = None
    n: Literal[1] | None = None


class Said(schemas.Strict):
    role: Literal["assistant"]
    content: str = Field(examples=["0903 456 789"])


class Choice(schemas.Strict):
    index: int
    message: Said
    finish_reason: Literal["stop"]


class Usage(schemas.Strict):
    """Counts words."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Completion(schemas.Strict):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: Usage
    signqa: schemas.Answer


class ModelCard(schemas.Strict):
    id: str = Field(examples=[DEFAULT_MODEL])
    object: Literal["model"] = "model"
    created: int = Field(description="When the replica loaded it.")
    owned_by: str = "signqa"
    fingerprint: str


class ModelList(schemas.Strict):
    object: Literal["list"] = "list"
    data: list[ModelCard]


def add_chat(app: FastAPI, service: Service) -> None:
    started = int(time.time())

    def model_card(name: str) -> ModelCard:
        return ModelCard(id=name, created=started, fingerprint=service.card(name).fingerprint)

    @app.post(
        "/v1/chat/completions",
        response_model=Completion,
        responses={200: {"content": {"text/event-stream": {}}}},
        openapi_extra=openapi.body(json=Chat),
    )
    async def chat(request: Request) -> Response:
        """Answers in OpenAI's format. The field `signqa` has the evidence and the confidence."""
        given = await bodies.parsed(request, Chat)
        question, url = _question_and_image(given.messages)
        photo = await bodies.inline_photo(request, url, given.store is not False)
        ask = Ask(photo, question, given.model)
        if given.stream:
            return await _streamed(service, ask, given)
        return _whole(ask, await service.ask(ask))

    @app.get("/v1/models")
    async def list_models() -> ModelList:
        """The answerers that `model` can name."""
        return ModelList(data=list(map(model_card, service.lineup.answerers)))

    @app.get("/v1/models/{model}")
    async def get_model(model: str) -> ModelCard:
        """One answerer."""
        return model_card(model)


def _question_and_image(messages: list[ChatMessage]) -> tuple[str, str]:
    turns = [message.parts for message in messages if message.role == "user"]
    shown = ([part.image_url for part in parts if part.image_url] for parts in reversed(turns))
    if not (images := next(filter(None, shown), None)):
        raise BadRequest("no user message has an image: add an image_url part with a data URL")
    if len(images) > 1:
        raise BadRequest("a message has several images: ask about one at a time")
    question = " ".join(part.text for part in turns[-1] if part.text)
    return question, images[0] if isinstance(images[0], str) else images[0].url


def _whole(ask: Ask, answer: Json) -> Response:
    message = {"role": "assistant", "content": _content(answer)}
    rest = _choice("stop", message=message) | {"usage": _usage(ask, answer), "signqa": answer}
    return Reply(_head(ask, "chat.completion") | rest)


async def _streamed(service: Service, ask: Ask, given: Chat) -> Response:
    """The reply starts with the first text, so an error before that gets its own status."""
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    answering = asyncio.create_task(service.ask(ask, pieces.put_nowait))
    answering.add_done_callback(lambda _: pieces.put_nowait(None))
    request = asyncio.current_task()
    assert request
    request.add_done_callback(lambda _: answering.cancel())
    if (first := await pieces.get()) is None:
        answering.result()
    head = _head(ask, "chat.completion.chunk")

    def event(fields: Json) -> bytes:
        return b"data: %s\n\n" % in_json(head | fields)

    def say(text: str, so_far: str) -> bytes:
        role = {} if so_far else {"role": "assistant"}
        return event(_choice(None, delta=role | {"content": text}))

    async def events(piece: str | None) -> AsyncIterator[bytes]:
        said = ""
        while piece is not None:
            yield say(piece, said)
            said, piece = said + piece, await pieces.get()
        try:
            answer = answering.result()
        except EXPECTED as error:
            yield event(describe(error)[1])
            return
        last = [say(rest, said)] if (rest := _content(answer)[len(said) :]) else []
        last.append(event(_choice("stop", delta={}) | {"signqa": answer}))
        if given.stream_options and given.stream_options.include_usage:
            last.append(event({"choices": [], "usage": _usage(ask, answer)}))
        yield b"".join([*last, b"data: [DONE]\n\n"])

    return StreamingResponse(events(first), media_type="text/event-stream")


def _head(ask: Ask, kind: str) -> Json:
    own = f"chatcmpl-{secrets.token_hex(12)}"
    return {"id": own, "created": int(time.time()), "model": ask.model, "object": kind}


def _choice(finish: str | None, **fields: object) -> Json:
    return {"choices": [{"index": 0, **fields, "finish_reason": finish}]}


def _content(answer: Json) -> str:
    return NO_ANSWER if answer["answer"] is None else str(answer["answer"])


def _usage(ask: Ask, answer: Json) -> Json:
    asked, said = len(ask.question.split()), len(_content(answer).split())
    return {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
