"""The shapes of requests and replies. `signqa.results` writes the replies; these describe them."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

MAX_ITEMS = 256

Box = Annotated[
    list[tuple[int, int]],
    Field(min_length=4, max_length=4, description="Corners, in pixels of the upright photo."),
]
Colour = Annotated[tuple[int, int, int], Field(description="Red, green and blue, 0 to 255.")]
ImageId = Annotated[str, Field(description="The SHA-256 of the photo's file, in hex.")]
Cached = Annotated[bool, Field(description="The photo was not read again.")]


class Query(BaseModel):
    """A question, with either `image_id` or `image`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"question": "Số điện thoại là gì?", "image_id": "0" * 64}]}
    )

    question: str
    image_id: ImageId | None = None
    image: str | None = Field(None, description="The photo's file in base64, or a data URL.")

    @model_validator(mode="after")
    def _has_one_photo(self) -> Self:
        if (self.image is None) == (self.image_id is None):
            raise PydanticCustomError("photo", "give exactly one of image and image_id")
        return self


class Queries(BaseModel):
    # Each item is validated later, on its own, so that a bad one fails alone.
    items: list[Annotated[object, WithJsonSchema(Query.model_json_schema())]] = Field(
        max_length=MAX_ITEMS
    )


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Line(Reply):
    text: str
    box: Box
    confidence: float
    text_colour: Colour
    background_colour: Colour


class Image(Reply):
    image_id: ImageId
    width: int
    height: int
    lines: list[Line] = Field(description="In reading order.")
    cached: Cached


class Evidence(Reply):
    text: str
    box: Box


class Answer(Reply):
    answer: str | None = Field(description="Null when the photo does not say.")
    confidence: float
    evidence: list[Evidence]
    image_id: ImageId
    cached: Cached


class Cause(Reply):
    code: str
    message: str


class Error(Reply):
    error: Cause


class Answers(Reply):
    answers: list[Answer | Error] = Field(description="One for each item, in order.")


class Status(Reply):
    status: str


def _body(schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """OpenAPI's entry for a route that parses its own body, from a schema per media type."""
    content = {kind: {"schema": schema} for kind, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def _form(**fields: dict[str, str]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields)}


_FILE = {"type": "string", "format": "binary"}
UPLOAD_BODY = _body({"multipart/form-data": _form(image=_FILE), "application/octet-stream": _FILE})
QUERY_BODY = _body(
    {
        "application/json": Query.model_json_schema(),
        "multipart/form-data": _form(question={"type": "string"}, image=_FILE),
    }
)
QUERIES_BODY = _body({"application/json": Queries.model_json_schema()})
