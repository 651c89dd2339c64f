"""What an answerer returns."""

from collections.abc import Mapping
from dataclasses import dataclass

from featurestore.records import Box


@dataclass(frozen=True, slots=True)
class Evidence:
    """A line that the answer rests on."""

    text: str
    box: Box


@dataclass(frozen=True, slots=True)
class Prediction:
    """`answer` is None when the photo does not say."""

    answer: str | None
    confidence: float
    evidence: tuple[Evidence, ...]
    details: Mapping[str, object] | None = None  # how it was reached, as JSON
