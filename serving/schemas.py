"""The shapes of requests and replies. `signqa.results` writes the replies; these describe them."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator
from pydantic_core import PydanticCustomError

from serving.config import DEFAULT_MODEL, Access
from signqa.questions import MAX_QUESTION_LENGTH

MAX_ITEMS = 256
_ID = "9f2c" * 16
_BOX = [[112, 540], [688, 540], [688, 596], [112, 596]]
EXAMPLE_QUESTION = "Số điện thoại là gì?"
_QUERY = {"question": EXAMPLE_QUESTION, "image_id": _ID}

Box = Annotated[
    list[tuple[int, int]],
    Field(
        min_length=4,
        max_length=4,
        description="Corners, in pixels of the upright photo.",
        examples=[_BOX],
    ),
]
Colour = Annotated[tuple[int, int, int], Field(description="Red, green and blue, 0 to 255.")]
Confidence = Annotated[float, Field(ge=0, le=1, examples=[0.97])]
Text = Annotated[str, Field(examples=["ĐT: 0903 456 789"])]
ImageId = Annotated[str, Field(description="The SHA-256 of the file, in hex.", examples=[_ID])]
Keep = Annotated[bool, Field(description="False keeps nothing of a new photo.")]
ModelName = Annotated[str, Field(description="An answerer from `/v1/models`.")]


def example(value: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [value]})


class UploadFields(BaseModel):
    store: Keep = True


class PhotoFields(UploadFields):
    """Either `image_id` or `image`."""

    model_config = example({"image_id": _ID})

    image_id: str | None = Field(None, description="A stored photo's id, or its corpus name.")
    image: str | None = Field(None, description="The photo's file in base64, or a data URL.")

    @model_validator(mode="after")
    def _has_one_photo(self) -> Self:
        if (self.image is None) == (self.image_id is None):
            raise PydanticCustomError("photo", "give exactly one of image and image_id")
        return self


class Query(PhotoFields):
    """A question, with either `image_id` or `image`."""

    model_config = example(_QUERY)

    question: str = Field(json_schema_extra={"minLength": 1, "maxLength": MAX_QUESTION_LENGTH})
    model: ModelName = DEFAULT_MODEL
    lines: bool = Field(False, description="Also give the photo's size and all its text.")


class Queries(BaseModel):
    """`store` holds for every item, and `model` for those that name none."""

    model_config = example({"items": [_QUERY, _QUERY | {"question": "Quán tên gì?"}]})

    # Each item is validated later, on its own, so that a bad one fails alone.
    items: list[SkipValidation[Query]] = Field(max_length=MAX_ITEMS)
    store: Keep = True
    model: ModelName = DEFAULT_MODEL


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Line(Strict):
    text: Text
    box: Box
    confidence: Confidence
    text_colour: Colour
    background_colour: Colour


class _AboutAPhoto(Strict):
    image_id: ImageId
    cached: bool = Field(description="The photo was not read again.")
    stored: bool = Field(description="The store has the photo, so its id will work.")
    stale_model: str | None = Field(None, description="The older reader whose text was used.")


class Image(_AboutAPhoto):
    width: int = Field(examples=[800])
    height: int = Field(examples=[640])
    lines: list[Line] = Field(description="In reading order.")


class Evidence(Strict):
    text: Text
    box: Box


class Answer(_AboutAPhoto):
    """`width`, `height` and `lines` come only when asked for."""

    answer: str | None = Field(
        description="Null when the photo does not say.", examples=["0903 456 789"]
    )
    confidence: Confidence
    evidence: list[Evidence]
    width: int | None = None
    height: int | None = None
    lines: list[Line] | None = None
    details: dict[str, Any] | None = Field(None, description="How an endpoint's answer came about.")


class Caption(_AboutAPhoto):
    caption: str = Field(examples=["Quán phở bò Hoàng Gia có biển màu đỏ."])
    confidence: Confidence
    evidence: list[Evidence] = Field(description="The words that were copied from the photo.")


class Cause(Strict):
    code: str = Field(examples=["bad_question"])
    message: str = Field(examples=["the question is empty"])


class Error(Strict):
    error: Cause


class Answers(Strict):
    answers: list[Answer | Error] = Field(description="One for each item, in order.")


class Hit(Strict):
    image_id: ImageId
    score: float = Field(description="Higher is better.", examples=[4.2])
    names: list[str] = Field(description="In the corpus.", examples=[["quan-1/pho.jpg"]])
    lines: list[Line] = Field(description="Those that have a word of the query.")


class Hits(Strict):
    results: list[Hit] = Field(description="The best first.")


class Rights(Strict):
    access: Access


class Status(Strict):
    status: str = Field(examples=["ok"])
