"""OpenAI's chat format. It keeps no state: a follow-up comes with the earlier messages."""

import secrets
import time
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field

from serving import bodies, openapi, schemas
from serving.config import DEFAULT_MODEL
from serving.errors import BadRequest, Reply, in_json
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
    cards = {
        name: ModelCard(id=name, created=int(time.time()), fingerprint=own.answerer.fingerprint)
        for name, own in service.models.by_name.items()
    }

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
        return _reply(given, question, await service.ask(Ask(photo, question, given.model)))

    @app.get("/v1/models")
    async def list_models() -> ModelList:
        """The answerers that `model` can name."""
        return ModelList(data=list(cards.values()))

    @app.get("/v1/models/{model}")
    async def get_model(model: str) -> ModelCard:
        """One answerer."""
        service.check_model(model)
        return cards[model]


def _question_and_image(messages: list[ChatMessage]) -> tuple[str, str]:
    turns = [message.parts for message in messages if message.role == "user"]
    shown = ([part.image_url for part in parts if part.image_url] for parts in reversed(turns))
    if not (images := next(filter(None, shown), None)):
        raise BadRequest("no user message has an image: add an image_url part with a data URL")
    if len(images) > 1:
        raise BadRequest("a message has several images: ask about one at a time")
    question = " ".join(part.text for part in turns[-1] if part.text)
    return question, images[0] if isinstance(images[0], str) else images[0].url


def _reply(given: Chat, question: str, answer: Json) -> Response:
    content = NO_ANSWER if answer["answer"] is None else answer["answer"]
    message = {"role": "assistant", "content": content}
    asked, said = len(question.split()), len(content.split())
    usage = {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
    head["model"] = given.model

    def choices(finish: str | None, **fields: object) -> dict[str, Any]:
        return {"choices": [{"index": 0, **fields, "finish_reason": finish}]}

    if not given.stream:
        rest = choices("stop", message=message) | {"usage": usage, "signqa": answer}
        return Reply(head | {"object": "chat.completion"} | rest)
    # An answer is found whole, so an error still gets its own status and the text is one chunk.
    chunks = [choices(None, delta=message), choices("stop", delta={}) | {"signqa": answer}]
    if given.stream_options and given.stream_options.include_usage:
        chunks.append({"choices": [], "usage": usage})
    events = [in_json(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    stream = b"".join(b"data: %s\n\n" % event for event in (*events, b"[DONE]"))
    return Response(stream, media_type="text/event-stream")
