"""What the pipeline returns, and its JSON form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from featurestore.codec import Arrays
from featurestore.errors import StoreError
from featurestore.records import Box, Line, Reading
from signqa.answering.prediction import Evidence, Prediction
from signqa.features import Features


@dataclass(frozen=True, slots=True)
class ReadResult:
    """A photo's text. `cached` means that the photo was not read again.

    `stale_model` is the fingerprint of another reader whose reading stands in for this one's.
    It is `refreshable` if the store has the photo's file. An upload that was to be stored, and
    is not, has the reason as its `refusal`. `origins` has the fingerprints of `arrays` that
    need not be fetched again.
    """

    image_id: str
    reading: Reading
    cached: bool
    stale_model: str | None = None
    refreshable: bool = False
    stored: bool = True
    refusal: StoreError | None = None
    arrays: Mapping[str, Arrays] = field(default_factory=dict, compare=False, repr=False)
    origins: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    file: bytes | None = field(default=None, compare=False, repr=False)

    @property
    def features(self) -> Features:
        reading = self.reading
        return Features(reading.width, reading.height, reading.lines, self.arrays, self.file)

    @property
    def stale(self) -> bool:
        return self.stale_model is not None

    @property
    def lines(self) -> tuple[Line, ...]:
        return self.reading.lines

    def to_json(self) -> dict[str, Any]:
        return {
            "image_id": self.image_id,
            "width": self.reading.width,
            "height": self.reading.height,
            "lines": [line_json(line) for line in self.lines],
            **_origin_json(self),
        }


@dataclass(frozen=True, slots=True)
class Answer:
    """`answer` is None when the photo does not say."""

    answer: str | None
    confidence: float
    evidence: tuple[Evidence, ...]
    image_id: str
    cached: bool
    stale_model: str | None = None
    stored: bool = True
    details: Mapping[str, object] | None = None

    @classmethod
    def of(cls, prediction: Prediction, photo: ReadResult) -> Self:
        return cls(
            prediction.answer,
            prediction.confidence,
            prediction.evidence,
            photo.image_id,
            photo.cached,
            photo.stale_model,
            photo.stored,
            prediction.details,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "confidence": round(self.confidence, 4),
            "evidence": [{"text": item.text, "box": _box_json(item.box)} for item in self.evidence],
            "image_id": self.image_id,
            **_origin_json(self),
            **({"details": self.details} if self.details else {}),
        }


@dataclass(frozen=True, slots=True)
class Caption(Answer):
    """The evidence is the words that were copied from the photo."""

    @property
    def caption(self) -> str:
        return self.answer or ""

    def to_json(self) -> dict[str, Any]:
        fields = Answer.to_json(self)
        del fields["answer"]
        return {"caption": self.caption, **fields}


def _origin_json(result: ReadResult | Answer) -> dict[str, Any]:
    """The exceptions appear only where they apply."""
    fields: dict[str, Any] = {"cached": result.cached}
    if result.stale_model is not None:
        fields["stale_model"] = result.stale_model
    if not result.stored:
        fields["stored"] = False
    return fields


def line_json(line: Line) -> dict[str, Any]:
    return {
        "text": line.text,
        "box": _box_json(line.box),
        "confidence": round(line.confidence, 4),
        "text_colour": list(line.text_colour),
        "background_colour": list(line.background_colour),
    }


def _box_json(box: Box) -> list[list[int]]:
    return [list(corner) for corner in box]
