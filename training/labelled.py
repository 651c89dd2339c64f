"""Real photos with transcripts and questions, from a gold file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from featurestore.records import Reading
from signqa.errors import SignqaError
from signqa.pipeline import Pipeline
from signqa.tables.gold import GoldPhoto, read_gold
from signqa.tables.photo_folder import PhotoFolder
from signqa.validation import first_fault

Row = TypeVar("Row", bound=BaseModel)


class LabelledQuestion(BaseModel):
    """No answers means that the photo does not say."""

    question: str
    answers: list[str]
    type: str = ""


class LabelledPhoto(BaseModel):
    image: Path
    lines: list[str] = []
    qa: list[LabelledQuestion] = []


def load_rows(path: Path, model: type[Row]) -> Iterator[tuple[int, Row]]:
    """Each row of a JSON Lines file, with its line number."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SignqaError(f"cannot read {path}: {error}") from error
    for number, row in enumerate(text.split("\n"), 1):
        try:
            if row.strip():
                yield number, model.model_validate_json(row)
        except ValidationError as error:
            raise SignqaError(f"{path} line {number}: {first_fault(error)}") from error


def load_labelled(labels: Path, images: Path) -> list[LabelledPhoto]:
    """Takes every layout that `signqa evaluate` takes."""
    photos, folder = [], PhotoFolder(images)
    for gold in read_gold(labels):
        image = folder.locate(gold.image)
        if not (isinstance(image, Path) and image.is_file()):
            raise SignqaError(f"{labels} {gold.place}: no such photo: {images / gold.image}")
        photos.append(LabelledPhoto(image=image, lines=gold.lines, qa=questions_of(gold)))
    return photos


def questions_of(gold: GoldPhoto) -> list[LabelledQuestion]:
    return [
        LabelledQuestion(question=own.question, answers=list(own.answers), type=own.type)
        for own in gold.questions
    ]


def with_readings(
    photos: list[LabelledPhoto], pipeline: Pipeline
) -> list[tuple[LabelledPhoto, Reading]]:
    pairs = []
    for photo, outcome in zip(photos, pipeline.read_stream(p.image for p in photos), strict=True):
        if isinstance(outcome, SignqaError):
            raise SignqaError(f"{photo.image}: {outcome}")
        pairs.append((photo, outcome.reading))
    return pairs
