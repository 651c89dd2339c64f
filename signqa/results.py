"""What the pipeline returns, and its JSON form."""

from dataclasses import dataclass
from typing import Any, Self

from featurestore.records import Box, Line, Reading
from signqa.answering.prediction import Evidence, Prediction


@dataclass(frozen=True, slots=True)
class ReadResult:
    """A stored photo's text. `cached` means that the photo was not read again."""

    image_id: str
    reading: Reading
    cached: bool

    @property
    def lines(self) -> tuple[Line, ...]:
        return self.reading.lines

    def to_json(self) -> dict[str, Any]:
        return {
            "image_id": self.image_id,
            "width": self.reading.width,
            "height": self.reading.height,
            "lines": [_line_json(line) for line in self.lines],
            "cached": self.cached,
        }


@dataclass(frozen=True, slots=True)
class Answer:
    """`answer` is None when the photo does not say."""

    answer: str | None
    confidence: float
    evidence: tuple[Evidence, ...]
    image_id: str
    cached: bool

    @classmethod
    def of(cls, prediction: Prediction, photo: ReadResult) -> Self:
        answer, confidence = prediction.answer, prediction.confidence
        return cls(answer, confidence, prediction.evidence, photo.image_id, photo.cached)

    def to_json(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "confidence": round(self.confidence, 4),
            "evidence": [{"text": item.text, "box": _box_json(item.box)} for item in self.evidence],
            "image_id": self.image_id,
            "cached": self.cached,
        }


def _line_json(line: Line) -> dict[str, Any]:
    return {
        "text": line.text,
        "box": _box_json(line.box),
        "confidence": round(line.confidence, 4),
        "text_colour": list(line.text_colour),
        "background_colour": list(line.background_colour),
    }


def _box_json(box: Box) -> list[list[int]]:
    return [list(corner) for corner in box]
